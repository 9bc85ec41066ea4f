"""Generated clouds. Drone data is mostly clear sky, where any small cloud resembles an object."""

import cv2
import numpy as np
from mmdet.registry import TRANSFORMS

from dtd_yolo.datasets.transforms.base import (
    RandomTransform,
    Results,
    get_object_boxes,
    get_writable_image,
)
from dtd_yolo.structures.bbox import compute_intersection_areas

WIDTH_RANGE = (10, 110)
NOISE_GRID_SIZES = (3, 6, 12, 24)


@TRANSFORMS.register_module()
class RandomCloud(RandomTransform):
    """Blend in a cloud, lighter or darker than its background, unless it overlaps an object."""

    def apply(self, results: Results, rng: np.random.Generator) -> None:
        image = get_writable_image(results)
        image_height, image_width = image.shape[:2]
        width = min(image_width, round(np.exp(rng.uniform(*np.log(WIDTH_RANGE)))))
        height = min(image_height, max(4, round(width * rng.uniform(0.3, 0.9))))
        left, top = rng.integers(0, np.array([image_width - width, image_height - height]) + 1)
        cloud_box = np.array([[left, top, left + width, top + height]])
        if compute_intersection_areas(cloud_box, get_object_boxes(results)).any():
            return
        density = _generate_density(width, height, rng)
        background = image[top : top + height, left : left + width]
        brightness = background.mean() + rng.uniform(-50, 110)
        # Clouds are lit from above.
        row_brightness = brightness + np.linspace(1, -1, height) * rng.uniform(0, 35)
        color = (row_brightness[:, None, None] + rng.uniform(-8, 8, 3)).clip(0, 255)
        opacity = rng.uniform(0.3, 1)
        background[:] = background + (color - background) * density[..., None] * opacity + 0.5


def _generate_density(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """Generate (height, width) fractal noise in 0..1 that fades to 0 at the border."""
    noise = sum(
        cv2.resize(
            rng.standard_normal((grid_size, grid_size), np.float32),
            (width, height),
            interpolation=cv2.INTER_CUBIC,
        )
        / grid_size**0.8
        for grid_size in NOISE_GRID_SIZES
    )
    window = np.outer(np.hanning(height), np.hanning(width))
    return ((window * (1 + noise) - rng.uniform(0.05, 0.3)) * rng.uniform(1, 4)).clip(0, 1)
