"""Losses between (N, 4) predicted and target boxes, in x1, y1, x2, y2."""

import math

from mmdet.registry import MODELS
from torch import Tensor, nn

from dtd_yolo.models.losses.base import WeightedLoss
from dtd_yolo.models.task_modules.bbox_ops import (
    EPSILON,
    compute_center_offsets,
    compute_iou,
    compute_nwd,
    xyxy_to_centers_and_sizes,
)
from dtd_yolo.utils.errors import UserError


@MODELS.register_module()
class CompleteIoULoss(WeightedLoss):
    """CIoU as in torchvision. MMDetection's `CIoULoss` has no aspect term below IoU 0.5."""

    def compute_losses(self, pred: Tensor, target: Tensor) -> Tensor:
        centers, sizes = xyxy_to_centers_and_sizes(pred)
        target_centers, target_sizes = xyxy_to_centers_and_sizes(target)
        ious = compute_iou(pred, target)
        enclosing_sizes = pred[:, 2:].maximum(target[:, 2:]) - pred[:, :2].minimum(target[:, :2])
        squared_distances = (centers - target_centers).square().sum(1)
        distance_penalty = squared_distances / (enclosing_sizes.square().sum(1) + EPSILON)
        aspect_angles = (sizes[:, 0] / sizes[:, 1]).atan()
        target_aspect_angles = (target_sizes[:, 0] / target_sizes[:, 1]).atan()
        aspect_penalty = (2 / math.pi * (aspect_angles - target_aspect_angles)).square()
        aspect_weight = (aspect_penalty / (1 - ious + aspect_penalty + EPSILON)).detach()
        return 1 - ious + distance_penalty + aspect_weight * aspect_penalty


@MODELS.register_module()
class NWDLoss(WeightedLoss):
    """One minus the normalized Wasserstein distance, which is less steep than IoU on tiny boxes.

    Args:
        constant: the normalizing distance in pixels, typically the mean object size.
        iou_ratio: the fraction of the loss that is 1 − IoU instead.
    """

    def __init__(
        self,
        constant: float = 12.8,
        iou_ratio: float = 0.0,
        reduction: str = "mean",
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(reduction, loss_weight)
        if constant <= 0:
            raise UserError(f"NWDLoss: constant must be positive, not {constant}")
        if not 0 <= iou_ratio <= 1:
            raise UserError(f"NWDLoss: iou_ratio must be 0 to 1, not {iou_ratio}")
        self.constant = constant
        self.iou_ratio = iou_ratio

    def compute_losses(self, pred: Tensor, target: Tensor) -> Tensor:
        similarity = compute_nwd(pred, target, self.constant)
        return 1 - similarity.lerp(compute_iou(pred, target), self.iou_ratio)


@MODELS.register_module()
class LooseBoxLoss(WeightedLoss):
    """For a target larger than its object: penalizes the center offset, and only excess size."""

    def compute_losses(self, pred: Tensor, target: Tensor) -> Tensor:
        size_ratios = (pred[:, 2:] - pred[:, :2]) / (target[:, 2:] - target[:, :2])
        return compute_center_offsets(pred, target) + (size_ratios - 1).relu().log1p().sum(1)


def compute_bbox_loss(
    loss_bbox: nn.Module,
    loss_loose_bbox: nn.Module,
    pred: Tensor,
    target: Tensor,
    loose: Tensor,
    valid_mask: Tensor,
    avg_factor: Tensor | float,
) -> Tensor:
    """Apply `loss_bbox` to the valid tight targets, and `loss_loose_bbox` to the loose ones."""
    tight_weights = (valid_mask & ~loose).float()[:, None].expand(-1, 4)
    loose_weights = (valid_mask & loose).float()[:, None].expand(-1, 4)
    tight_loss = loss_bbox(pred, target, weight=tight_weights, avg_factor=avg_factor)
    return tight_loss + loss_loose_bbox(pred, target, weight=loose_weights, avg_factor=avg_factor)
