"""Losses on logits."""

from mmdet.registry import MODELS
from torch import Tensor
from torch.nn import functional

from dtd_yolo.models.losses.base import WeightedLoss


@MODELS.register_module()
class DenseQualityFocalLoss(WeightedLoss):
    """Quality focal loss against targets in 0..1 of the logits' shape.

    It equals MMDetection's `QualityFocalLoss`, whose boolean indexing synchronizes with the device.
    """

    use_sigmoid = True

    def __init__(
        self, beta: float = 2.0, reduction: str = "mean", loss_weight: float = 1.0
    ) -> None:
        super().__init__(reduction, loss_weight)
        self.beta = beta

    def compute_losses(self, pred: Tensor, target: Tensor) -> Tensor:
        entropy = functional.binary_cross_entropy_with_logits(pred, target, reduction="none")
        errors = pred.sigmoid() - target
        return entropy * (errors.square() if self.beta == 2 else errors.abs().pow(self.beta))


@MODELS.register_module()
class SmoothedCrossEntropyLoss(WeightedLoss):
    """Softmax cross-entropy with label smoothing, between (N, C) logits and (N,) labels."""

    def __init__(
        self, label_smoothing: float = 0.02, reduction: str = "mean", loss_weight: float = 1.0
    ) -> None:
        super().__init__(reduction, loss_weight)
        self.label_smoothing = label_smoothing

    def compute_losses(self, pred: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(
            pred, target, reduction="none", label_smoothing=self.label_smoothing
        )
