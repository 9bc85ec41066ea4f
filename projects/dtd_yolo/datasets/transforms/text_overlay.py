"""Random text, like a camera's on-screen display."""

import string

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS

from dtd_yolo.datasets.transforms.base import (
    RandomTransform,
    Results,
    get_object_boxes,
    get_writable_image,
    validate_probability,
)
from dtd_yolo.structures.bbox import compute_intersection_areas

CHARACTERS = np.array(list(string.ascii_letters + 4 * string.digits + 4 * " :-/"))
FONTS = np.array([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_PLAIN, cv2.FONT_HERSHEY_COMPLEX])


@TRANSFORMS.register_module()
class RandomTextOverlay(RandomTransform):
    """Draw a line of random characters, unless it overlaps an object.

    Args:
        shadow_prob: the probability that the text has a drop shadow.
    """

    def __init__(self, prob: float, shadow_prob: float = 0.5) -> None:
        super().__init__(prob)
        self.shadow_prob = validate_probability(shadow_prob, "RandomTextOverlay.shadow_prob")

    def apply(self, results: Results, rng: np.random.Generator) -> None:
        image = get_writable_image(results)
        text = "".join(rng.choice(CHARACTERS, rng.integers(2, 12)))
        font = int(rng.choice(FONTS))
        font_scale = 2 ** rng.uniform(-1.3, 0.7)
        thickness = int(rng.integers(1, 3))
        (width, height), descent = cv2.getTextSize(text, font, font_scale, thickness + 2)
        left = int(rng.integers(-20, image.shape[1] - 20))
        baseline = int(rng.integers(min(10, image.shape[0] - 1), image.shape[0]))
        text_box = np.array([[left, baseline - height, left + width, baseline + descent]])
        if compute_intersection_areas(text_box, get_object_boxes(results)).any():
            return
        gray = int(rng.choice([0, 255, 255, int(rng.integers(256))]))
        if rng.random() < self.shadow_prob:
            shadow_origin = left + 1, baseline + 1
            cv2.putText(image, text, shadow_origin, font, font_scale, (255 - gray,) * 3, thickness)
        cv2.putText(image, text, (left, baseline), font, font_scale, (gray,) * 3, thickness)
