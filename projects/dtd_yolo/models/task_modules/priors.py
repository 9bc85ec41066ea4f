"""The anchors of every prediction of a dense head."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dtd_yolo.models.task_modules.bbox_ops import centers_and_sizes_to_xyxy


class PriorGrid(NamedTuple):
    """N priors, ordered by level, anchor, row and column.

    Attributes:
        priors: (5, N) center x, center y, width, height and stride.
        anchor_sizes: (L, A, 2) widths and heights.
        strides: of the L levels.
        featmap_sizes: each level's (height, width) in cells.
    """

    priors: Tensor
    anchor_sizes: Tensor
    strides: Sequence[int]
    featmap_sizes: Sequence[Sequence[int]]

    @classmethod
    def from_anchors(
        cls, anchor_sizes: Tensor, strides: Sequence[int], featmap_sizes: Sequence[Sequence[int]]
    ) -> "PriorGrid":
        num_anchors = anchor_sizes.shape[1]
        levels = []
        for sizes, stride, (height, width) in zip(
            anchor_sizes, strides, featmap_sizes, strict=True
        ):
            xs = (torch.arange(width, device=sizes.device) + 0.5) * stride
            ys = (torch.arange(height, device=sizes.device) + 0.5) * stride
            sides = sizes.T[:, :, None, None]  # (2, A, 1, 1)
            fields = (xs, ys[:, None], sides[0], sides[1], sizes.new_full((1,), stride))
            level = torch.stack([field.expand(num_anchors, height, width) for field in fields])
            levels.append(level.flatten(1))
        return cls(torch.cat(levels, 1), anchor_sizes, strides, featmap_sizes)


def priors_to_xyxy(priors: Tensor) -> Tensor:
    """Convert (5, N) priors to (N, 4) anchor boxes."""
    return centers_and_sizes_to_xyxy(priors[:2].T, priors[2:4].T)
