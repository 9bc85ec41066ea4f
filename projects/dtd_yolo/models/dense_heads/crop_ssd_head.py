from typing import Any

from mmdet.models import SSDHead
from mmdet.registry import MODELS
from torch import Tensor
from torch.nn import functional


@MODELS.register_module()
class CropSSDHead(SSDHead):
    """`SSDHead` that also mines hard negatives in images without objects.

    SSD samples negatives in proportion to an image's positives, so an empty crop has no loss. Here
    it gives as many negatives as one positive would.
    """

    def loss_by_feat_single(
        self,
        cls_score: Tensor,
        bbox_pred: Tensor,
        anchor: Tensor,
        labels: Tensor,
        label_weights: Tensor,
        *box_targets: Tensor,
        avg_factor: Any,
    ) -> tuple[Tensor, Tensor]:
        class_loss, box_loss = super().loss_by_feat_single(
            cls_score, bbox_pred, anchor, labels, label_weights, *box_targets, avg_factor
        )
        losses = functional.cross_entropy(cls_score, labels, reduction="none") * label_weights
        negative_loss = losses.topk(self.train_cfg["neg_pos_ratio"]).values.sum() / avg_factor
        is_empty = (labels == self.num_classes).all()
        return class_loss + negative_loss * is_empty, box_loss
