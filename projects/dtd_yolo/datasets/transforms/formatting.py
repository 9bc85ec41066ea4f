"""The last step of a pipeline: packing `results` into `inputs` and `data_samples`.

Both transforms give (C, H, W) views of interleaved pixels. `PackDetInputs` copies the channels
into planes, which `FramePreprocessor` would have to interleave again.
"""

import numpy as np
import torch
from mmdet.datasets.transforms import PackDetInputs
from mmdet.registry import TRANSFORMS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from dtd_yolo.datasets.transforms.base import (
    IGNORED_FLAG,
    LOOSE_FLAG,
    Results,
    SeededTransform,
    get_boxes,
)


def _to_channels_last_tensor(image: np.ndarray) -> torch.Tensor:
    if not (image.ndim == 3 and image.flags.c_contiguous and image.flags.writeable):
        image = np.atleast_3d(image).copy()
    return torch.from_numpy(image).permute(2, 0, 1)


@TRANSFORMS.register_module()
class PackFrameInputs(PackDetInputs):
    """Pack the same values as `PackDetInputs`, without copying the image."""

    def transform(self, results: Results) -> Results:
        packed = super().transform({key: results[key] for key in results.keys() - {"img"}})
        return packed | {"inputs": _to_channels_last_tensor(results["img"])}


@TRANSFORMS.register_module()
class PackCropInputs(SeededTransform):
    """Pack a training crop. Its `gt_instances` have `bboxes`, `labels` and `loose`."""

    def transform(self, results: Results) -> Results:
        image = results["img"]
        boxes = get_boxes(results)
        flags = results["gt_ignore_flags"]
        is_ignored = flags == IGNORED_FLAG
        is_object = ~is_ignored
        data_sample = DetDataSample()
        # `is_resized` tells `FramePreprocessor` that `input_size` has been applied to the frame.
        metainfo = {
            "img_path": results.get("img_path"),
            "img_shape": image.shape[:2],
            "is_resized": True,
        }
        for name, value in metainfo.items():  # `set_metainfo` would deep-copy them.
            data_sample.set_field(value, name, field_type="metainfo")
        data_sample.gt_instances = InstanceData(
            bboxes=torch.from_numpy(boxes[is_object]),
            labels=torch.from_numpy(results["gt_bboxes_labels"][is_object]),
            loose=torch.from_numpy(flags[is_object] == LOOSE_FLAG),
        )
        if is_ignored.any():
            data_sample.ignored_instances = InstanceData(bboxes=torch.from_numpy(boxes[is_ignored]))
        return {"inputs": _to_channels_last_tensor(image), "data_samples": data_sample}
