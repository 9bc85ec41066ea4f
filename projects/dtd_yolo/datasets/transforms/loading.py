"""The first step of a pipeline: loading a crop, or a frame that is already in memory."""

from collections.abc import Sequence

import cv2
import numpy as np
from mmcv.transforms import LoadImageFromFile
from mmdet.registry import TRANSFORMS

from dtd_yolo.datasets.frame_cache import FrameCache
from dtd_yolo.datasets.structures import CropRequest
from dtd_yolo.datasets.transforms.base import (
    IGNORED_FLAG,
    LOOSE_FLAG,
    TIGHT_FLAG,
    Results,
    SeededTransform,
    get_rng,
    resize_image,
)
from dtd_yolo.structures.bbox import clip_boxes, compute_box_areas


@TRANSFORMS.register_module()
class LoadCrop(SeededTransform):
    """Extract the square crop of `crop_request` from `frame_cache`, with its annotations.

    A frame that is smaller than the crop is padded with black, on the right and at the bottom.

    Args:
        min_visible_ratio: a box with less of its area inside the crop becomes an ignored region.
    """

    def __init__(self, min_visible_ratio: float = 0.7) -> None:
        self.min_visible_ratio = min_visible_ratio

    def transform(self, results: Results) -> Results:
        request: CropRequest = results["crop_request"]
        frame_cache: FrameCache = results["frame_cache"]
        rng = get_rng(results)
        frame = frame_cache[request.frame_index]
        left, right, width = _sample_window(request, 0, frame.shape[1], rng)
        top, bottom, height = _sample_window(request, 1, frame.shape[0], rng)
        image = resize_image(frame[top:bottom, left:right], (width, height))
        size = request.crop_size
        if (width, height) != (size, size):
            image = cv2.copyMakeBorder(
                image, 0, size - height, 0, size - width, cv2.BORDER_CONSTANT
            )

        sample = frame_cache.samples[request.frame_index]
        boxes = np.concatenate([sample.boxes, sample.ignored_boxes])
        boxes *= frame_cache.scales[request.frame_index]
        boxes -= (left, top) * 2
        boxes *= (width / (right - left), height / (bottom - top)) * 2
        clipped_boxes = clip_boxes(boxes, width, height)
        visible_ratios = compute_box_areas(clipped_boxes) / compute_box_areas(boxes)
        flags = np.full(len(boxes), LOOSE_FLAG if sample.loose else TIGHT_FLAG, np.uint8)
        flags[visible_ratios < self.min_visible_ratio] = IGNORED_FLAG
        flags[len(sample.boxes) :] = IGNORED_FLAG
        is_visible = visible_ratios > 0
        labels = np.concatenate([sample.class_ids, sample.ignored_class_ids])
        results.update(
            img=image,
            img_id=request.frame_index,
            img_path=str(sample.path),
            img_shape=(size, size),
            ori_shape=(size, size),
            gt_bboxes=clipped_boxes[is_visible],
            gt_bboxes_labels=labels[is_visible],
            gt_ignore_flags=flags[is_visible],
        )
        return results


def _sample_window(
    request: CropRequest, axis: int, frame_length: int, rng: np.random.Generator
) -> tuple[int, int, int]:
    """Sample an interval on one axis of the frame that contains the focus box, if it fits.

    Returns:
        The interval's start and end, and its length in the crop.
    """
    scale = request.scale[axis]
    length = min(max(round(request.crop_size / scale), 1), frame_length)
    min_start: float = 0
    max_start: float = frame_length - length
    if request.focus_box:
        min_start = request.focus_box[axis + 2] - length
        max_start = request.focus_box[axis]
    start = round(min_start + rng.random() * (max_start - min_start))
    start = min(max(start, 0), frame_length - length)
    scaled_length = request.crop_size
    if length == frame_length:
        scaled_length = min(request.crop_size, max(1, round(length * scale)))
    return start, start + length, scaled_length


def to_array_pipeline(pipeline: Sequence[dict]) -> list[dict]:
    """Adapt a test pipeline to the input `{"img": array}`, as `inference_detector` does."""
    return [
        {**step, "type": "mmdet.LoadImageFromNDArray"}
        if TRANSFORMS.get(step["type"]) is LoadImageFromFile
        else step
        for step in pipeline
    ]
