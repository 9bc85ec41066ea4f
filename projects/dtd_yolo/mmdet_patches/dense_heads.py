"""Defaults for values that MMDetection's heads read without setting them."""

from typing import Any

from mmdet.models import CenterNetHead, SSDHead
from torch import Tensor

_predict_centernet_image = CenterNetHead._predict_by_feat_single


def _predict_with_default_border(
    head: CenterNetHead,
    heatmap: Tensor,
    sizes: Tensor,
    offsets: Tensor,
    img_meta: dict[str, Any],
    **options: bool,
) -> Any:
    """Use a zero `border` for an image that `RandomCenterCropPad` did not pad."""
    img_meta = {"border": (0, 0, 0, 0), **img_meta}
    return _predict_centernet_image(head, heatmap, sizes, offsets, img_meta, **options)


def install() -> None:
    SSDHead.loss_cls = None
    CenterNetHead._predict_by_feat_single = _predict_with_default_border
