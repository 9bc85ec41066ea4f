"""Tone-map 16-bit and floating-point images to 8 bits."""

import cv2
import numpy as np

# The range between these percentiles is never clipped.
INLIER_PERCENTILES = (5, 95)
# Beyond it, values are kept up to the larger of these multiples of its width and of the noise.
MARGIN_PER_WIDTH = 0.5
MARGIN_PER_NOISE = 128
MAX_SAMPLE_COUNT = 100_000


def convert_to_uint8(image: np.ndarray) -> np.ndarray:
    """Map the value range that an (H, W) or (H, W, 3) image uses to 0..255, linearly.

    A thermal scene spans a few hundred of 65,536 values. Dead pixels, hot spots and no-data
    pixels (zero or not finite) lie far outside that range, so they are clipped.
    """
    if image.dtype == np.uint8:
        return image
    if image.ndim == 3 and (image[..., :1] == image).all():
        image = image[..., 0]
    values = np.nan_to_num(image.astype(np.float32), nan=0, posinf=0, neginf=0)
    # A median filter removes dead pixels. A percentile would also remove a drone.
    filtered = cv2.medianBlur(values, 3)
    if not np.ptp(filtered):
        min_value = values.min()
        max_value = values.max()
    elif image.ndim == 3:
        min_value = filtered.min()
        max_value = filtered.max()
    else:
        # The noise of integer data is at least one quantization step.
        min_noise = 0.0 if np.issubdtype(image.dtype, np.floating) else 1.0
        min_value, max_value = _compute_scene_range(values, filtered, min_noise)
    span = max(float(max_value - min_value), float(np.spacing(np.float32(abs(max_value)))), 1e-30)
    shifted_values = values.clip(min_value, min_value + span) - min_value
    return (shifted_values * (255 / span)).round().astype(np.uint8)


def _compute_scene_range(
    values: np.ndarray, filtered: np.ndarray, min_noise: float
) -> tuple[float, float]:
    """Return the value range of a gray image, without outliers and no-data pixels."""
    has_data = filtered != 0
    scene = filtered[has_data]
    unfiltered = values[has_data]
    min_value = float(scene.min())
    max_value = float(scene.max())
    if min_value == max_value:
        return min(min_value, 0), max(max_value, 0)
    stride = len(scene) // MAX_SAMPLE_COUNT + 1
    scene = scene[::stride]
    unfiltered = unfiltered[::stride]
    noise = max(float(np.median(abs(unfiltered - scene))), min_noise)
    # A saturated area, or a border of one fill value, may be larger than the percentiles allow.
    is_extreme = (scene == min_value) | (scene == max_value)
    inliers = scene[~is_extreme] if is_extreme.mean() < 0.5 else scene
    inlier_min, inlier_max = np.percentile(inliers, INLIER_PERCENTILES)
    margin = max(MARGIN_PER_WIDTH * (inlier_max - inlier_min), MARGIN_PER_NOISE * noise)
    return max(min_value, inlier_min - margin), min(max_value, inlier_max + margin)
