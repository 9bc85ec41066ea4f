"""Collating crops into flat tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.registry import FUNCTIONS
from torch import Tensor
from torch.nn import functional

from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances


@FUNCTIONS.register_module()
def collate_crops(crops: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Collate into (B, H, W, 3) uint8 `inputs` and `BatchGTInstances`.

    Seven tensors are then copied to the GPU per batch, instead of several per crop.
    """
    images = [crop["inputs"].permute(1, 2, 0) for crop in crops]
    if len({image.shape for image in images}) > 1:
        images = _pad_to_common_size(images)
    inputs = torch.stack(images)
    if inputs.is_floating_point():  # `PhotoMetricDistortion` neither clips nor rounds.
        inputs = inputs.round_().clamp_(0, 255).byte()
    data_samples = [crop["data_samples"] for crop in crops]
    return {"inputs": inputs, "data_samples": BatchGTInstances.from_data_samples(data_samples)}


def _pad_to_common_size(images: list[Tensor]) -> list[Tensor]:
    """Pad (H, W, 3) images with black, on the right and at the bottom."""
    height = max(image.shape[0] for image in images)
    width = max(image.shape[1] for image in images)
    return [
        functional.pad(image, (0, 0, 0, width - image.shape[1], 0, height - image.shape[0]))
        for image in images
    ]
