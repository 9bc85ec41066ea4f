"""Random silhouettes on random skies: inputs for distillation that need no stored data."""

import cv2
import numpy as np

MASK_SIZE = 96
MIN_OBJECT_SIZE = 7
MAX_OBJECT_FRACTION = 0.7


def _draw_mask(rng: np.random.Generator) -> np.ndarray:
    """Return the (MASK_SIZE, MASK_SIZE) opacity of a body with up to four limbs."""
    mask = np.zeros((MASK_SIZE, MASK_SIZE), np.uint8)
    center = MASK_SIZE // 2
    length = rng.uniform(0.2, 0.9) * center
    angle = rng.normal(0, 0.5)
    axes = int(length), int(max(2, length * rng.uniform(0.08, 0.6)))
    cv2.ellipse(mask, (center, center), axes, np.degrees(angle), 0, 360, 255, -1)
    body_axis = length * np.array([np.cos(angle), np.sin(angle)])
    for _ in range(rng.integers(5)):
        root = center + body_axis * rng.uniform(-1, 1)
        joint = root + rng.normal(0, 0.3 * center, 2)
        tip = joint + (joint - root) * rng.uniform() + rng.normal(0, 0.1 * center, 2)
        half_width = body_axis * rng.uniform(0, 0.4)
        outline = np.array([root - half_width, joint, tip, joint + half_width, root + half_width])
        cv2.fillPoly(mask, [outline.astype(np.int32)], 255)
        cv2.polylines(mask, [outline.astype(np.int32)], True, 255, int(rng.integers(1, 4)))
    return mask.astype(np.float32) / 255


def _draw_smooth_noise(image_size: int, rng: np.random.Generator) -> np.ndarray:
    noise = rng.normal(size=rng.integers(2, 7, 2)).astype(np.float32)
    return cv2.resize(noise, (image_size, image_size), interpolation=cv2.INTER_CUBIC)[..., None]


def draw_silhouette(image_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a square uint8 BGR image of one dark or light shape against a sky."""
    sky = rng.uniform(90, 235) + rng.uniform(-0.2, 1) * np.array([45, 0, -45])
    image = (sky + _draw_smooth_noise(image_size, rng) * rng.exponential(5)).astype(np.float32)
    object_size = int(
        np.exp(rng.uniform(np.log(MIN_OBJECT_SIZE), np.log(MAX_OBJECT_FRACTION * image_size)))
    )
    opacity = cv2.resize(_draw_mask(rng), (object_size, object_size), interpolation=cv2.INTER_AREA)[
        ..., None
    ]
    color = rng.uniform(0, 255) if rng.random() < 0.4 else sky * rng.uniform(0.1, 0.8)
    shading = _draw_smooth_noise(object_size, rng) * rng.exponential(20)
    left, top = rng.integers(image_size - object_size, size=2)
    region = image[top : top + object_size, left : left + object_size]
    region += opacity * (color + shading - region)
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.4))
    image += rng.standard_normal((image_size, image_size, 1), np.float32) * rng.exponential(0.8)
    return image.clip(0, 255).astype(np.uint8)
