from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.models.task_modules import YOLOAnchorGenerator
from mmdet.registry import TASK_UTILS
from torch import Tensor

from dtd_yolo.data.anchors import read_anchor_file
from dtd_yolo.utils.errors import UserError

DEFAULT_NUM_BASE_PRIORS = 3
PLACEHOLDER_ANCHORS_MESSAGE = (
    "KMeansAnchorGenerator has only placeholder anchors, which cannot be trained on: set"
    " anchor_sizes, or anchor_file (from `dtd anchors --out`), or runner_type='DTDRunner',"
    " which fits them to the data"
)


@TASK_UTILS.register_module()
class KMeansAnchorGenerator(YOLOAnchorGenerator):
    """YOLO anchors from K-means++, distributed so that the finest level gets the smallest.

    Args:
        num_base_priors: anchors per level.
        anchor_sizes: (width, height) pairs. `DTDRunner` fits them to the data.
        anchor_file: a file from `dtd anchors --out`, instead of `anchor_sizes`.

    With neither, the sizes are placeholders for a checkpoint to replace, and training raises.
    """

    def __init__(
        self,
        strides: Sequence[int],
        num_base_priors: int = DEFAULT_NUM_BASE_PRIORS,
        anchor_sizes: Sequence[Sequence[float]] | None = None,
        anchor_file: str | None = None,
    ) -> None:
        num_anchors = len(strides) * num_base_priors
        if anchor_file and anchor_sizes is not None:
            raise UserError("KMeansAnchorGenerator takes anchor_sizes or anchor_file, not both")
        if anchor_file:
            anchor_sizes = read_anchor_file(Path(anchor_file)).tolist()
        self.is_placeholder = anchor_sizes is None
        if anchor_sizes is None:
            anchor_sizes = np.geomspace((8, 8), (128, 128), num_anchors).tolist()
        if len(anchor_sizes) != num_anchors:
            raise UserError(
                f"{anchor_file or 'anchor_sizes'}: {len(anchor_sizes)} anchors given,"
                f" {num_anchors} needed for {strides=} and {num_base_priors=}"
            )
        by_area = sorted(map(tuple, anchor_sizes), key=lambda size: size[0] * size[1])
        starts = [sorted(strides).index(stride) * num_base_priors for stride in strides]
        base_sizes = [by_area[start : start + num_base_priors] for start in starts]
        super().__init__(list(strides), base_sizes)

    def grid_priors(self, *args: Any, **kwargs: Any) -> list[Tensor]:
        """Raise on placeholders in training, which only the gradient mode reveals here."""
        if self.is_placeholder and torch.is_grad_enabled():
            raise UserError(PLACEHOLDER_ANCHORS_MESSAGE)
        return super().grid_priors(*args, **kwargs)
