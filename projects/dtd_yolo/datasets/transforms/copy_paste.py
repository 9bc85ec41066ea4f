"""Pasting objects onto other backgrounds, so that a model learns the object and not its sky."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from cachetools import LRUCache
from mmdet.registry import TRANSFORMS

from dtd_yolo.datasets.frame_cache import FrameCache
from dtd_yolo.datasets.structures import PasteRequest
from dtd_yolo.datasets.transforms.base import (
    TIGHT_FLAG,
    Results,
    SeededTransform,
    get_boxes,
    get_rng,
    get_writable_image,
    resize_image,
    validate_probability,
)
from dtd_yolo.structures.bbox import compute_intersection_areas, get_box_sizes
from dtd_yolo.utils.errors import UserError

MARGIN = 3
MAX_PATCH_SIDE = 256
# In gray levels: an object's minimum contrast with its original and its new background.
MIN_CONTRAST = 30
MIN_PASTED_CONTRAST = 22
# The maximum ratio of the background's RMS residual to the object's contrast.
MAX_RESIDUAL_RATIO = 0.07
# A smaller object has no shape. Pasting it would train the model to detect any dot.
MIN_OBJECT_SIDE = 10
MIN_PASTED_SIDE = 5
# The maximum ratio of a pasted patch's longer side to the image's shorter side.
MAX_PASTED_SIDE_RATIO = 0.6
PATCH_CACHE_BYTES = 2**28
# The approximate size of a cache entry that records a failed extraction.
EMPTY_ENTRY_BYTES = 500


@dataclass(frozen=True, slots=True)
class ObjectPatch:
    """`pixels` is (H, W, 4) float32: premultiplied BGR and alpha. `box` is tight."""

    pixels: np.ndarray
    box: np.ndarray


@TRANSFORMS.register_module()
class RandomCopyPaste(SeededTransform):
    """Paste the objects of `crop_request.pastes`, whose number is `batch_sampler.pastes`.

    An object is skipped if its background is not smooth, or if it would overlap a box or have too
    little contrast.

    Args:
        brightness_prob: the probability that a pasted object gets a random brightness.
    """

    def __init__(self, brightness_prob: float = 0.0) -> None:
        self.brightness_prob = validate_probability(
            brightness_prob, "RandomCopyPaste.brightness_prob"
        )
        self._patches: LRUCache[tuple[Path, int], ObjectPatch | None] = LRUCache(
            PATCH_CACHE_BYTES, getsizeof=_get_entry_bytes
        )

    def transform(self, results: Results) -> Results:
        if "crop_request" not in results:
            raise UserError("RandomCopyPaste needs a CropDataset, which selects the pasted objects")
        frame_cache: FrameCache = results["frame_cache"]
        rng = get_rng(results)
        for request in results["crop_request"].pastes:
            if patch := self._get_patch(frame_cache, request):
                if rng.random() < self.brightness_prob:
                    patch = jitter_brightness(patch, rng)
                label = frame_cache.samples[request.frame_index].class_ids[request.box_index]
                paste_patch(results, patch, label, request.scale, rng)
        return results

    def _get_patch(self, frame_cache: FrameCache, request: PasteRequest) -> ObjectPatch | None:
        sample = frame_cache.samples[request.frame_index]
        key = sample.path, request.box_index
        try:
            return self._patches[key]
        except KeyError:
            box = frame_cache.get_boxes(request.frame_index)[request.box_index]
        patch = extract_object_patch(frame_cache[request.frame_index], box, sample.loose)
        self._patches[key] = patch
        return patch


def _get_entry_bytes(patch: ObjectPatch | None) -> int:
    return patch.pixels.nbytes if patch else EMPTY_ENTRY_BYTES


def extract_object_patch(frame: np.ndarray, box: np.ndarray, loose: bool) -> ObjectPatch | None:
    """Separate an object from a planar background. Return None if that is not possible."""
    left, top, right, bottom = box.round().astype(int) + MARGIN * np.array([-1, -1, 1, 1])
    is_inside = left >= 0 and top >= 0 and right <= frame.shape[1] and bottom <= frame.shape[0]
    if not is_inside or max(right - left, bottom - top) > MAX_PATCH_SIDE:
        return None
    pixels = frame[top:bottom, left:right].astype(np.float32)
    is_border = np.ones(pixels.shape[:2], bool)
    is_border[2:-2, 2:-2] = False
    # Fit a plane to the border pixels of each channel.
    rows, columns = np.indices(is_border.shape, np.float32)
    coordinates = np.dstack([rows, columns, np.ones_like(rows)])
    background = coordinates @ np.linalg.lstsq(coordinates[is_border], pixels[is_border])[0]
    difference = abs(pixels - background).max(2)
    residual = np.sqrt(np.square(difference[is_border]).mean())
    contrast = difference.max()
    if contrast < MIN_CONTRAST or residual > MAX_RESIDUAL_RATIO * contrast:
        return None

    alpha = ((difference - 2 * residual - 2) / (0.55 * contrast)).clip(0, 1)[..., None]
    alpha[is_border] = 0
    color = (pixels - (1 - alpha) * background).clip(0, 255 * alpha)
    if loose:
        x, y, width, height = cv2.boundingRect((alpha > 0.2).astype(np.uint8))
        tight_box = np.array([x, y, x + width, y + height])
    else:
        tight_box = box - (left, top) * 2
    if get_box_sizes(tight_box).max() < MIN_OBJECT_SIDE:
        return None
    return ObjectPatch(np.dstack([color, alpha]).astype(np.float32), tight_box.astype(np.float32))


def jitter_brightness(patch: ObjectPatch, rng: np.random.Generator) -> ObjectPatch:
    """Randomize brightness and contrast: an object that is dark against sky is bright on trees."""
    color = patch.pixels[..., :3]
    alpha = patch.pixels[..., 3:]
    mean = color.sum() / (3 * alpha.sum())
    brightness = rng.uniform(20, 250)
    contrast = rng.uniform(0.6, 1.6)
    jittered = (color - mean * alpha) * contrast + brightness * alpha
    return ObjectPatch(np.dstack([jittered.clip(0, 255 * alpha), alpha]), patch.box)


def paste_patch(
    results: Results,
    patch: ObjectPatch,
    label: int,
    scale: tuple[float, float],
    rng: np.random.Generator,
) -> None:
    """Blend `patch` in at a random position and add its box, unless it would not be visible."""
    image = get_writable_image(results)
    image_size = np.array(image.shape[1::-1])
    patch_size = np.array(patch.pixels.shape[1::-1])
    scaled_size = patch_size * scale
    max_side = MAX_PASTED_SIDE_RATIO * min(image.shape[:2])
    size = (scaled_size * min(1, max_side / scaled_size.max())).round().astype(int)
    left, top = rng.integers(0, image_size - size + 1).tolist()
    width, height = size.tolist()
    box = patch.box * ((size / patch_size).tolist() * 2) + (left, top) * 2
    boxes = get_boxes(results)
    is_too_small = get_box_sizes(box).prod() < MIN_PASTED_SIDE**2 or min(width, height) < 1
    if is_too_small or compute_intersection_areas(box[None], boxes).any():
        return
    pixels = resize_image(patch.pixels, (width, height))
    background = image[top : top + height, left : left + width]
    difference = pixels[..., :3] - pixels[..., 3:] * background
    min_contrast = max(MIN_PASTED_CONTRAST, cv2.meanStdDev(background)[1].mean())
    if abs(difference).sum() < 3 * min_contrast * pixels[..., 3].sum():
        return
    background[:] = background + difference + 0.5
    results["gt_bboxes"] = np.concatenate([boxes, box[None]], dtype=np.float32)
    results["gt_bboxes_labels"] = np.append(results["gt_bboxes_labels"], label)
    results["gt_ignore_flags"] = np.append(results["gt_ignore_flags"], np.uint8(TIGHT_FLAG))
