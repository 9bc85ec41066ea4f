"""Assigning ground-truth boxes to a dense head's priors, for a whole batch at once."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from mmdet.registry import TASK_UTILS
from torch import Tensor

from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.task_modules.bbox_ops import xyxy_to_centers_and_sizes
from dtd_yolo.models.task_modules.priors import PriorGrid
from dtd_yolo.utils.errors import UserError

# Computes the batch's (B, 4, N) boxes and (B, C, N) scores, for an assigner that needs them.
PredictionDecoder = Callable[[], tuple[Tensor, Tensor]]


class BatchAssignResult(NamedTuple):
    """P candidate matches. Dropping the negative ones would synchronize with the device.

    Attributes:
        gt_inds: (P,) indices into the batch's ground truth.
        prior_inds: (P,) indices into the N priors of that box's image.
        pos_mask: (P,) true for a match. A prior of an image has at most one.
        ignore_mask: (B, N) true for priors that are neither positive nor negative, if any.
    """

    gt_inds: Tensor
    prior_inds: Tensor
    pos_mask: Tensor
    ignore_mask: Tensor | None = None


@TASK_UTILS.register_module()
class ShapeAssigner:
    """Matches a box to anchors of a similar shape, at the 2×2 cells nearest to its center.

    The best anchor always matches, so even a box far smaller than a cell has positives. If boxes
    compete for a prior, the nearest wins. Below, G is the number of boxes, L of levels, and A of
    anchors per cell.

    Args:
        max_size_ratio: an anchor matches if both sides are within this factor of the box's.
        loose_box_scale: a loose box is taken to be this many times as wide as its object.
    """

    def __init__(self, max_size_ratio: float = 2.0, loose_box_scale: float = 2.0) -> None:
        if max_size_ratio < 1:
            raise UserError(f"ShapeAssigner: {max_size_ratio=} must be at least 1")
        if loose_box_scale <= 0:
            raise UserError(f"ShapeAssigner: {loose_box_scale=} must be positive")
        self.max_size_ratio = max_size_ratio
        self.loose_box_scale = loose_box_scale

    def assign_batch(
        self, grid: PriorGrid, gt: BatchGTInstances, decode_predictions: PredictionDecoder | None
    ) -> BatchAssignResult:
        centers, sizes = xyxy_to_centers_and_sizes(gt.bboxes)
        sizes = torch.where(gt.loose[:, None], sizes / self.loose_box_scale, sizes)
        shape_mask = self._match_anchor_shapes(sizes, grid.anchor_sizes)[..., None]
        prior_inds, distances = _get_candidate_cells(centers, grid)
        gt_inds = torch.arange(len(centers), device=centers.device)[:, None, None, None]
        gt_inds, prior_inds, shape_mask, distances = (
            values.flatten()
            for values in torch.broadcast_tensors(gt_inds, prior_inds, shape_mask, distances)
        )
        batch_prior_inds = gt.image_indices[gt_inds] * grid.priors.shape[1] + prior_inds
        order, pos_mask = _resolve_conflicts(batch_prior_inds.where(shape_mask, -1), distances)
        return BatchAssignResult(gt_inds[order], prior_inds[order], pos_mask)

    def _match_anchor_shapes(self, sizes: Tensor, anchor_sizes: Tensor) -> Tensor:
        """Return a (G, L, A) mask of the anchors that match each of (G, 2) sizes."""
        log_ratios = (sizes[:, None, None] / anchor_sizes).log().abs().amax(-1)
        best_log_ratios = log_ratios.amin((1, 2), keepdim=True)
        return log_ratios <= best_log_ratios.clamp(min=math.log(self.max_size_ratio))


def _get_candidate_cells(centers: Tensor, grid: PriorGrid) -> tuple[Tensor, Tensor]:
    """Return (G, L, A, 4) prior indices around (G, 2) centers, and (G, L, 1, 4) distances."""
    num_anchors = grid.anchor_sizes.shape[1]
    anchor_inds = torch.arange(num_anchors, device=centers.device)
    corner_inds = torch.arange(4, device=centers.device)
    corner_offsets = torch.stack([corner_inds % 2, corner_inds // 2], 1)
    # `new_full` runs on the device, where `torch.tensor` would upload from the host.
    level_values = [
        corner_inds.new_full((), value)
        for stride, (height, width) in zip(grid.strides, grid.featmap_sizes, strict=True)
        for value in (stride, width, height)
    ]
    strides, grid_sizes = torch.stack(level_values).view(-1, 1, 1, 3).split([1, 2], -1)
    widths, heights = grid_sizes.unbind(-1)  # (L, 1, 1)

    positions = centers[:, None, None, None] / strides - 0.5  # (G, L, 1, 1, 2), in cells
    cells = (positions.floor().long() + corner_offsets).clamp(min=0).minimum(grid_sizes - 1)
    level_sizes = num_anchors * heights * widths
    level_starts = level_sizes.cumsum(0) - level_sizes
    rows = anchor_inds[:, None] * heights + cells[..., 1]
    return level_starts + rows * widths + cells[..., 0], (cells - positions).norm(dim=-1)


def _resolve_conflicts(batch_prior_inds: Tensor, distances: Tensor) -> tuple[Tensor, Tensor]:
    """Keep the nearest candidate of each prior. An index of -1 marks a rejected candidate.

    Returns:
        The candidates' order by prior, then by distance; and in that order, a mask of the first
        candidate of each prior.
    """
    by_distance = distances.argsort(stable=True)
    sorted_inds, by_prior = batch_prior_inds[by_distance].sort(stable=True)
    is_first = sorted_inds.diff(prepend=sorted_inds.new_full((1,), -1)) > 0
    return by_distance[by_prior], is_first
