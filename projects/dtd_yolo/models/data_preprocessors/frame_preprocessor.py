from collections.abc import Sequence
from typing import Any

import cv2
import torch
from mmdet.models.utils import samplelist_boxtype2tensor
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.model import BaseDataPreprocessor
from torch import Tensor
from torch.nn import functional

from dtd_yolo.media.images import fit_image
from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances

PIXEL_RANGE = 255


def compute_padding(length: int, divisor: int) -> int:
    """Return what rounds `length` up to a multiple of `divisor`. A traced length stays traced."""
    return -length % divisor


def normalize_and_pad(frames: Tensor, pad_size_divisor: int) -> Tensor:
    """Convert (B, H, W, 3) frames in 0..255 to the network's input."""
    bottom, right = (compute_padding(int(side), pad_size_divisor) for side in frames.shape[1:3])
    if bottom or right:
        frames = functional.pad(frames, (0, 0, 0, right, 0, bottom))
    inputs = frames.permute(0, 3, 1, 2)
    # Dividing uint8 values would make two float copies of the frame.
    return inputs / PIXEL_RANGE if inputs.is_floating_point() else inputs.float().div_(PIXEL_RANGE)


def _convert_to_hwc(frame: Tensor) -> Tensor:
    """Convert (3, H, W) to uint8 (H, W, 3). OpenCV merges planes faster than torch."""
    if frame.is_floating_point():  # Some photometric transforms leave the range of uint8.
        frame = frame.round().clamp(0, PIXEL_RANGE).byte()
    if frame.is_contiguous():
        return torch.from_numpy(cv2.merge(list(frame.numpy())))
    return frame.permute(1, 2, 0)


@MODELS.register_module()
class FramePreprocessor(BaseDataPreprocessor):
    """uint8 BGR frames to one channels-last batch in 0..1, zero-padded at the right and bottom.

    Args:
        input_size: whole frames are resized to fit this (width, height), in training and testing;
            None keeps their size. It is set here and not in a pipeline so that it is exported.
            Crops are cut from resized frames, so they are not resized again: they arrive collated,
            or with `is_resized` in their metainfo.
    """

    def __init__(
        self, input_size: tuple[int, int] | None = None, pad_size_divisor: int = 32
    ) -> None:
        super().__init__(non_blocking=True)
        self.input_size = input_size
        self.pad_size_divisor = pad_size_divisor

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        frames = data["inputs"]
        samples = data["data_samples"]
        if not isinstance(samples, BatchGTInstances):
            samplelist_boxtype2tensor(samples)
            frames = [
                self._resize_frame(_convert_to_hwc(frame), sample, training)
                for frame, sample in zip(frames, samples, strict=True)
            ]
            frames = self._stack_frames(frames, samples)
        if self.device.type != "cpu":
            frames, samples = self.cast_data((frames, samples))
        return {"inputs": normalize_and_pad(frames, self.pad_size_divisor), "data_samples": samples}

    def _resize_frame(self, frame: Tensor, sample: DetDataSample, training: bool) -> Tensor:
        """Resize an (H, W, 3) frame and update `sample`. Test annotations keep their scale."""
        if sample.get("is_resized"):
            return frame
        resized = torch.from_numpy(fit_image(frame.numpy(), self.input_size))
        height, width = resized.shape[:2]
        x_scale = width / frame.shape[1]
        y_scale = height / frame.shape[0]
        pipeline_x_scale, pipeline_y_scale = sample.get("scale_factor", (1, 1))
        scale_factor = (pipeline_x_scale * x_scale, pipeline_y_scale * y_scale)
        sample.set_metainfo({"img_shape": (height, width), "scale_factor": scale_factor})
        if training and resized.shape != frame.shape:
            for key in ("gt_instances", "ignored_instances"):
                if key in sample:
                    instances = sample.get(key).clone()
                    instances.bboxes = instances.bboxes * torch.tensor([x_scale, y_scale] * 2)
                    setattr(sample, key, instances)
        return resized

    def _stack_frames(self, frames: Sequence[Tensor], samples: Sequence[DetDataSample]) -> Tensor:
        max_sides = [max(frame.shape[axis] for frame in frames) for axis in (0, 1)]
        shape = tuple(side + compute_padding(side, self.pad_size_divisor) for side in max_sides)
        batch = torch.zeros(len(frames), *shape, 3, dtype=torch.uint8)
        for padded, frame, sample in zip(batch, frames, samples, strict=True):
            padded[: frame.shape[0], : frame.shape[1]] = frame
            sample.set_metainfo({"batch_input_shape": shape, "pad_shape": shape})
        return batch
