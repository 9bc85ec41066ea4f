"""Color augmentation."""

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS

from dtd_yolo.datasets.transforms.base import Results, SeededTransform, get_rng, get_writable_image

NORMALIZED_LEVELS = np.arange(256, dtype=np.float32)[:, None] / 255


@TRANSFORMS.register_module()
class ColorJitter(SeededTransform):
    """Vary exposure, contrast, gamma and white balance with one lookup table.

    Args:
        strength: the maximum change of each, in stops. White balance changes by a third of it.
    """

    def __init__(self, strength: float) -> None:
        self.strength = strength

    def transform(self, results: Results) -> Results:
        if not self.strength:
            return results
        stops = (get_rng(results).uniform(-1, 1, 6) * self.strength).tolist()
        exposure, contrast, gamma, *white_balance = stops
        tone_curve = (NORMALIZED_LEVELS**2**gamma - 0.5) * 2**contrast + 0.5
        gains = np.array([255 * 2 ** (exposure + shift / 3) for shift in white_balance], np.float32)
        table = (tone_curve * gains).clip(0, 255).astype(np.uint8)
        results["img"] = cv2.LUT(get_writable_image(results), table[None])
        return results
