"""From decoded predictions to MMDetection's `pred_instances`."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from mmengine.structures import InstanceData
from torch import Tensor

from dtd_yolo.models.builder import check_config_keys
from dtd_yolo.structures.postprocessing import postprocess_predictions
from dtd_yolo.utils.errors import UserError

TEST_CFG_KEYS = ("score_thr", "nms", "max_per_img")


def check_test_cfg(
    test_cfg: Mapping[str, Any], required: Collection[str] = (), optional: Collection[str] = ()
) -> None:
    """Refuse settings that `Detector` cannot apply. The arguments list further keys."""
    check_config_keys(test_cfg, "test_cfg", (*TEST_CFG_KEYS, *required), optional)
    if (nms_type := test_cfg["nms"].get("type", "nms")) != "nms":
        raise UserError(f"test_cfg.nms.type must be 'nms', not {nms_type!r}")
    check_config_keys(test_cfg["nms"], "test_cfg.nms", ["iou_threshold"], ["type"])


def build_pred_instances(
    boxes: Tensor,
    scores: Tensor,
    img_meta: dict,
    test_cfg: Mapping[str, Any],
    rescale: bool,
    with_nms: bool = True,
) -> InstanceData:
    """Select from one image's (4, N) boxes and (C, N) scores on the host, as `Detector` does."""
    height, width = img_meta["img_shape"][:2]
    if with_nms:
        arrays = postprocess_predictions(
            boxes.numpy(force=True),
            scores.numpy(force=True),
            (width, height),
            test_cfg["score_thr"],
            test_cfg["nms"]["iou_threshold"],
            test_cfg["max_per_img"],
        )
        boxes, scores, labels = map(torch.from_numpy, arrays)
    else:
        labels, indices = (scores >= test_cfg["score_thr"]).nonzero().unbind(1)
        boxes = boxes.T[indices].clamp(min=0).minimum(boxes.new_tensor([width, height] * 2))
        scores = scores[labels, indices]
    if rescale:
        boxes = boxes / boxes.new_tensor(img_meta["scale_factor"]).repeat(2)
    return InstanceData(bboxes=boxes, scores=scores, labels=labels)
