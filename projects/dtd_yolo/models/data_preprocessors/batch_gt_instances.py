"""A batch's ground truth as a few flat tensors, so that a training step needs no per-image loop."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor


class BatchGTInstances(NamedTuple):
    """G ground-truth boxes and R ignored regions.

    Attributes:
        bboxes: (G, 4).
        image_indices: (G,) each box's image in the batch.
        labels: (G,).
        loose: (G,) true where a box is larger than its object.
        ignored_bboxes: (R, 4).
        ignored_image_indices: (R,).
    """

    bboxes: Tensor
    image_indices: Tensor
    labels: Tensor
    loose: Tensor
    ignored_bboxes: Tensor
    ignored_image_indices: Tensor

    @classmethod
    def from_instances(
        cls,
        batch_gt_instances: Sequence[InstanceData],
        batch_ignored_instances: Sequence[InstanceData | None] | None = None,
    ) -> "BatchGTInstances":
        """Concatenate per-image instances, which may have a boolean `loose` field."""
        boxes = [get_box_tensor(instances.bboxes) for instances in batch_gt_instances]
        no_boxes = boxes[0][:0]
        ignored_boxes = [
            no_boxes if instances is None else get_box_tensor(instances.bboxes)
            for instances in batch_ignored_instances or [None]
        ]
        labels = torch.cat([instances.labels for instances in batch_gt_instances])
        loose = torch.cat([_get_loose_flags(instances) for instances in batch_gt_instances])
        return cls(*_concatenate_boxes(boxes), labels, loose, *_concatenate_boxes(ignored_boxes))

    @classmethod
    def from_data_samples(cls, samples: Sequence[Any]) -> "BatchGTInstances":
        """Convert MMDetection's data samples, unless the collate function has done so."""
        if isinstance(samples, BatchGTInstances):
            return samples
        return cls.from_instances(
            [sample.gt_instances for sample in samples],
            [sample.get("ignored_instances") for sample in samples],
        )


def _get_loose_flags(instances: InstanceData) -> Tensor:
    if "loose" in instances:
        return instances.loose
    return torch.zeros_like(instances.labels, dtype=torch.bool)


def _concatenate_boxes(boxes: list[Tensor]) -> tuple[Tensor, Tensor]:
    image_indices = torch.repeat_interleave(torch.tensor(list(map(len, boxes))))
    return torch.cat(boxes), image_indices.to(boxes[0].device)
