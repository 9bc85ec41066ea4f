"""Decoding the heads' regression outputs to boxes."""

from typing import Any

import torch
from mmdet.models.task_modules import DeltaXYWHBBoxCoder, YOLOBBoxCoder
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

from dtd_yolo.models.builder import build_component
from dtd_yolo.models.task_modules.bbox_ops import centers_and_sizes_to_xyxy
from dtd_yolo.models.task_modules.priors import priors_to_xyxy
from dtd_yolo.utils.errors import UserError


@TASK_UTILS.register_module()
class StrideBBoxCoder:
    """The center offset is in strides, and the size is the logarithm of a ratio to the anchor.

    Args:
        max_log_scale: the upper limit on that logarithm.
    """

    def __init__(self, max_log_scale: float = 6.0) -> None:
        self.max_log_scale = max_log_scale

    def decode_priors(self, priors: Tensor, deltas: Tensor) -> Tensor:
        """Decode (5, N) priors and (..., 4, N) deltas to (..., 4, N) boxes."""
        centers = deltas[..., :2, :] * priors[4:] + priors[:2]
        half_sizes = deltas[..., 2:, :].clamp(max=self.max_log_scale).exp() * (priors[2:4] / 2)
        return torch.cat([centers - half_sizes, centers + half_sizes], -2)


class BBoxCoderAdapter:
    """Gives `decode_priors` to MMDetection's `DeltaXYWHBBoxCoder` or `YOLOBBoxCoder`."""

    def __init__(self, coder: DeltaXYWHBBoxCoder | YOLOBBoxCoder) -> None:
        self.coder = coder

    def decode_priors(self, priors: Tensor, deltas: Tensor) -> Tensor:
        deltas = deltas.transpose(-1, -2)
        anchors = priors_to_xyxy(priors).expand_as(deltas)
        if isinstance(self.coder, YOLOBBoxCoder):
            deltas = torch.cat([deltas[..., :2].sigmoid(), deltas[..., 2:]], -1)
            boxes = self.coder.decode(anchors, deltas, priors[4:].T)
        else:
            boxes = self.coder.decode(anchors.reshape(-1, 4), deltas.reshape(-1, 4))
        return get_box_tensor(boxes).reshape_as(deltas).transpose(-1, -2)


def build_dense_bbox_coder(cfg: dict[str, Any]) -> Any:
    coder = build_component(TASK_UTILS, cfg, "bbox_head.bbox_coder")
    if hasattr(coder, "decode_priors"):
        return coder
    if isinstance(coder, DeltaXYWHBBoxCoder | YOLOBBoxCoder):
        return BBoxCoderAdapter(coder)
    raise UserError(
        f"bbox_head.bbox_coder.type={cfg['type']!r} is not supported: use StrideBBoxCoder,"
        " DeltaXYWHBBoxCoder, YOLOBBoxCoder or a class with decode_priors"
    )


@TASK_UTILS.register_module()
class WindowBBoxCoder:
    """Decodes a box relative to its RoI's square window.

    Args:
        center_std: the center's shift per unit of output, as a fraction of the window's side.
        size_std: the change in log size per unit of output.
        window_to_box_ratio: outputs of zero give a square this many times smaller than the window.
        max_log_scale: the upper limit on the change in log size.
    """

    def __init__(
        self,
        center_std: float = 0.05,
        size_std: float = 0.2,
        window_to_box_ratio: float = 3.0,
        max_log_scale: float = 2.0,
    ) -> None:
        self.center_std = center_std
        self.size_std = size_std
        self.window_to_box_ratio = window_to_box_ratio
        self.max_log_scale = max_log_scale

    def decode_windows(self, centers: Tensor, sides: Tensor, deltas: Tensor) -> Tensor:
        """Decode (K, 2) window centers, (K, 1) sides and (K, 4) deltas to (K, 4) boxes."""
        centers = centers + deltas[:, :2] * self.center_std * sides
        scales = (deltas[:, 2:] * self.size_std).clamp(max=self.max_log_scale).exp()
        return centers_and_sizes_to_xyxy(centers, scales * sides / self.window_to_box_ratio)
