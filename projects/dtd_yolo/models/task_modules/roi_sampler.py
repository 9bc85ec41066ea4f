"""Sampling the RoI head's training proposals from the dense head's predictions."""

import math
from typing import NamedTuple

import torch
from mmdet.registry import TASK_UTILS
from torch import Tensor

from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.task_modules.bbox_ops import compute_iou, xyxy_to_centers_and_sizes
from dtd_yolo.utils.errors import UserError

# Negatives are drawn from this many times as many top-scoring predictions.
NEGATIVE_POOL_FACTOR = 2


class RoISamplingResult(NamedTuple):
    """K proposals, of which the first P are positive.

    Attributes:
        bboxes: (K, 4).
        image_indices: (K,).
        valid_mask: (K,) false for filler: a crowded batch may have too few negatives.
        pos_gt_inds: (P,) indices into the batch's ground truth.
        num_expected_pos: the upper limit on P, which normalizes the box loss.
    """

    bboxes: Tensor
    image_indices: Tensor
    valid_mask: Tensor
    pos_gt_inds: Tensor
    num_expected_pos: int


@TASK_UTILS.register_module()
class HardNegativeRoISampler:
    """Samples one prediction per object, and high-scoring predictions on the background.

    Args:
        pos_fraction: the upper limit on the fraction of positives.
        pos_iou_thr: the minimum IoU of a positive. An object without one gives its own box.
        neg_iou_thr: the maximum IoU of a negative, which may not touch a loose or ignored box.
        class_balance_power: an object's weight is its class's count to the minus this power.
    """

    def __init__(
        self,
        pos_fraction: float = 0.6,
        pos_iou_thr: float = 0.35,
        neg_iou_thr: float = 0.15,
        class_balance_power: float = 0.5,
    ) -> None:
        if not 0 < pos_fraction <= 1:
            raise UserError(f"HardNegativeRoISampler: {pos_fraction=} must be above 0, at most 1")
        self.pos_fraction = pos_fraction
        self.pos_iou_thr = pos_iou_thr
        self.neg_iou_thr = neg_iou_thr
        self.class_balance_power = class_balance_power

    def sample_batch(
        self, boxes: Tensor, scores: Tensor, gt: BatchGTInstances, num_rois: int
    ) -> RoISamplingResult:
        """Sample up to `num_rois` proposals from (B, N, 4) boxes with (B, N) scores."""
        num_expected_pos = max(1, round(self.pos_fraction * num_rois))
        gt_inds, pos_boxes = self._sample_positives(boxes, scores, gt, num_expected_pos)
        neg_image_indices, neg_boxes, neg_valid_mask = self._sample_negatives(
            boxes, scores, gt, num_rois - len(gt_inds)
        )
        return RoISamplingResult(
            bboxes=torch.cat([pos_boxes, neg_boxes]),
            image_indices=torch.cat([gt.image_indices[gt_inds], neg_image_indices]),
            valid_mask=torch.cat([torch.ones_like(gt_inds, dtype=torch.bool), neg_valid_mask]),
            pos_gt_inds=gt_inds,
            num_expected_pos=num_expected_pos,
        )

    def _sample_positives(
        self, boxes: Tensor, scores: Tensor, gt: BatchGTInstances, max_count: int
    ) -> tuple[Tensor, Tensor]:
        """Return (P,) ground-truth indices and (P, 4) proposals."""
        boxes = boxes[gt.image_indices]  # (G, N, 4)
        scores = scores[gt.image_indices]
        gt_boxes = gt.bboxes[:, None]
        centers, _ = xyxy_to_centers_and_sizes(boxes)
        is_inside = ((centers > gt_boxes[..., :2]) & (centers < gt_boxes[..., 2:])).all(2)
        is_overlapping = compute_iou(gt_boxes, boxes) >= self.pos_iou_thr
        is_match = torch.where(gt.loose[:, None], is_inside, is_overlapping)
        best_scores, prior_inds = (scores * is_match * (1 + torch.rand_like(scores))).max(1)
        proposals = boxes[torch.arange(len(boxes), device=boxes.device), prior_inds]
        proposals = proposals.where(best_scores[:, None] > 0, gt.bboxes)
        class_counts = (gt.labels[:, None] == gt.labels).sum(1).float()
        gt_inds = _sample_without_replacement(class_counts**-self.class_balance_power, max_count)
        return gt_inds, proposals[gt_inds]

    def _sample_negatives(
        self, boxes: Tensor, scores: Tensor, gt: BatchGTInstances, max_count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return (Q,) image indices, (Q, 4) proposals and a (Q,) mask of true negatives."""
        regions = torch.cat([gt.bboxes, gt.ignored_bboxes])
        region_image_indices = torch.cat([gt.image_indices, gt.ignored_image_indices])
        max_ious = torch.cat(
            [torch.where(gt.loose, 0, self.neg_iou_thr), scores.new_zeros(len(gt.ignored_bboxes))]
        )
        overlaps = compute_iou(regions[:, None], boxes[region_image_indices]) > max_ious[:, None]
        overlap_counts = torch.zeros_like(scores).index_add_(
            0, region_image_indices, overlaps.float()
        )
        is_negative = overlap_counts == 0
        batch_size, num_priors = scores.shape
        pool_size = min(math.ceil(NEGATIVE_POOL_FACTOR * max_count / batch_size), num_priors)
        pool_scores, pool_prior_inds = (scores * is_negative).topk(pool_size)
        pool_inds = _sample_without_replacement(pool_scores.flatten().square(), max_count)
        image_indices = pool_inds // max(pool_size, 1)
        prior_inds = pool_prior_inds.flatten()[pool_inds]
        return (
            image_indices,
            boxes[image_indices, prior_inds],
            is_negative[image_indices, prior_inds],
        )


def _sample_without_replacement(weights: Tensor, max_count: int) -> Tensor:
    """Return indices. Unlike `torch.multinomial`, it accepts too few weights, or all zeros."""
    keys = weights / torch.empty_like(weights).exponential_()
    return keys.argsort(descending=True)[:max_count]
