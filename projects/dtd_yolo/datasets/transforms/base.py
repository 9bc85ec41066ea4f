"""The base classes of the crop transforms, and accessors for their `results`.

`results` has MMDetection's keys: `img`, `gt_bboxes`, `gt_bboxes_labels` and `gt_ignore_flags`.
"""

from abc import abstractmethod
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from dtd_yolo.utils.errors import UserError

Results = dict[str, Any]

# The values of `gt_ignore_flags`. MMDetection's transforms keep that array aligned with the boxes
# when they drop or merge some, and would not do so for an additional key.
TIGHT_FLAG = 0
IGNORED_FLAG = 1
LOOSE_FLAG = 2


class SeededTransform(BaseTransform):
    """A transform whose only source of randomness is `get_rng(results)`."""

    # `CropDataset` seeds the global generators only if a transform may use them.
    uses_global_rng = False

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(arguments)})"


class RandomTransform(SeededTransform):
    """A transform that is applied with probability `prob`."""

    def __init__(self, prob: float) -> None:
        self.prob = validate_probability(prob, f"{type(self).__name__}.prob")

    def transform(self, results: Results) -> Results:
        rng = get_rng(results)
        # No number is drawn for a probability of 0, which thus equals removing the transform.
        if self.prob and rng.random() < self.prob:
            self.apply(results, rng)
        return results

    @abstractmethod
    def apply(self, results: Results, rng: np.random.Generator) -> None:
        """Modify `results` in place."""


def validate_probability(value: float, name: str) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise UserError(f"{name} must be a number from 0 to 1, not {value!r}")
    return value


def get_rng(results: Results) -> np.random.Generator:
    """Return the crop's generator. On other datasets, derive one from NumPy's global generator."""
    if "rng" not in results:
        results["rng"] = np.random.default_rng(np.random.randint(2**32, dtype=np.uint32))
    return results["rng"]


def get_writable_image(results: Results) -> np.ndarray:
    """Return `img` as contiguous uint8. MMDetection's transforms may leave floats or views."""
    image = results["img"]
    if image.dtype != np.uint8:
        image = image.round().clip(0, 255).astype(np.uint8)
    if not (image.flags.c_contiguous and image.flags.writeable):
        image = image.copy()
    results["img"] = image
    return image


def get_boxes(results: Results) -> np.ndarray:
    """Return `gt_bboxes` as an (N, 4) array that shares its memory, also for a `BaseBoxes`."""
    boxes = results["gt_bboxes"]
    return boxes if isinstance(boxes, np.ndarray) else boxes.numpy()


def get_object_boxes(results: Results) -> np.ndarray:
    """Return the boxes that are not ignored."""
    return get_boxes(results)[results["gt_ignore_flags"] != IGNORED_FLAG]


def resize_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    # Linear interpolation skips pixels below half size, and area interpolation is slow above it.
    below_half_size = 2 * size[0] < image.shape[1] or 2 * size[1] < image.shape[0]
    interpolation = cv2.INTER_AREA if below_half_size else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=interpolation)
