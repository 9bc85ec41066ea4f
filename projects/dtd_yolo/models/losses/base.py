from typing import Any

from mmdet.models.losses.utils import weight_reduce_loss
from mmdet.registry import MODELS
from torch import Tensor, nn

from dtd_yolo.models.builder import build_component
from dtd_yolo.utils.errors import UserError


class WeightedLoss(nn.Module):
    """MMDetection's loss interface around `compute_losses`, without device synchronization."""

    def __init__(self, reduction: str = "mean", loss_weight: float = 1.0) -> None:
        super().__init__()
        self.reduction = reduction
        self.loss_weight = loss_weight

    def compute_losses(self, pred: Tensor, target: Tensor) -> Tensor:
        """Return the unreduced losses."""
        raise NotImplementedError

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: Tensor | float | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        losses = self.compute_losses(pred, target)
        if weight is not None and weight.ndim > losses.ndim:  # Box weights are (N, 4).
            weight = weight.mean(-1)
        reduction = reduction_override or self.reduction
        return self.loss_weight * weight_reduce_loss(losses, weight, reduction, avg_factor)


def build_loss(cfg: dict[str, Any], key: str) -> nn.Module:
    """Build a loss that a head calls with logits or decoded boxes, and an `avg_factor`."""
    loss = build_component(MODELS, cfg, key)
    if (reduction := getattr(loss, "reduction", "mean")) != "mean":
        raise UserError(f"{key}.reduction must be 'mean', not {reduction!r}")
    if getattr(loss, "activated", False):
        raise UserError(f"{key}.activated must be False, because the head passes logits")
    return loss
