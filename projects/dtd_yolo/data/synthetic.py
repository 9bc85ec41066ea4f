"""Synthetic images of drones in the sky, for demos and tests but not for measuring accuracy."""

from pathlib import Path

import cv2
import numpy as np

from dtd_yolo.media.images import encode_image
from dtd_yolo.structures.bbox import compute_intersection_areas, get_box_centers, get_box_sizes
from dtd_yolo.utils.fileio import create_directory_atomically

SUPERSAMPLING = 8
NUM_BUILDINGS = 6
SPLIT_FRACTIONS = {"train": 0.7, "val": 0.15, "test": 0.15}


def _render_background(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    zenith_color = rng.uniform((190, 130, 80), (255, 200, 160))
    horizon_color = rng.uniform(200, 245, 3)
    sky = np.linspace(zenith_color, horizon_color, height)[:, None].repeat(width, 1)
    clouds = cv2.resize(rng.normal(size=(5, 7)), (width, height), interpolation=cv2.INTER_CUBIC)
    sky += clouds.clip(0, 1)[..., None] * 0.7 * (250 - sky)
    image = (sky + rng.normal(0, 1.5, sky.shape)).clip(0, 255).astype(np.uint8)
    for left in rng.integers(0, width, NUM_BUILDINGS).tolist():
        top = int(height * rng.uniform(0.8, 0.97))
        color = rng.uniform(40, 130, 3).tolist()
        right = left + int(rng.integers(3, 60))
        cv2.rectangle(image, (left, top), (right, height), color, cv2.FILLED)
    return image


def render_drone_opacity(width: int, height: int) -> np.ndarray:
    """Return the (height, width, 1) opacity of a quadcopter in side view, touching all edges."""
    mask_width = width * SUPERSAMPLING
    mask_height = height * SUPERSAMPLING
    mask = np.zeros((mask_height, mask_width), np.uint8)
    center = (mask_width // 2, mask_height // 2)
    body_axes = (mask_width // 5, mask_height // 4)
    rotor_axes = (mask_width // 6, mask_height // 8)
    thickness = max(mask_width // 14, 1)
    cv2.ellipse(mask, center, body_axes, 0, 0, 360, 255, cv2.FILLED)
    for rotor_x in (mask_width // 6, 5 * mask_width // 6):
        cv2.ellipse(mask, (rotor_x, mask_height // 8), rotor_axes, 0, 0, 360, 255, cv2.FILLED)
        cv2.line(mask, center, (rotor_x, mask_height // 6), 255, thickness)
    for leg_x in (mask_width // 3, 2 * mask_width // 3):
        cv2.line(mask, center, (leg_x, mask_height), 255, thickness)
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_AREA)[..., None] / 255


def draw_scene(width: int, height: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a BGR image and the (N, 4) boxes of its drones."""
    image = _render_background(width, height, rng)
    boxes = np.empty((0, 4))
    for _ in range(rng.choice([0, 1, 2], p=[0.1, 0.6, 0.3])):
        box_width = int(np.exp(rng.uniform(np.log(11), np.log(44))))
        box_height = int(box_width * rng.uniform(0.5, 0.75))
        left, top = rng.integers(0, (width - box_width, int(0.8 * height) - box_height))
        box = np.array([[left, top, left + box_width, top + box_height]])
        if compute_intersection_areas(box, boxes).any():
            continue
        region = image[top : top + box_height, left : left + box_width]
        opacity = render_drone_opacity(box_width, box_height)
        gray_level = rng.uniform(20, 70)
        region[:] = region + opacity * (gray_level - region)
        boxes = np.vstack([boxes, box])
    return image, boxes


def write_synthetic_dataset(
    output_directory: Path, image_count: int, size: tuple[int, int] = (416, 320), seed: int = 0
) -> None:
    """Write a YOLO data set of about `image_count` images. `size` is their width and height."""
    rng = np.random.default_rng(seed)
    with create_directory_atomically(output_directory) as root:
        (root / "classes.txt").write_text("drone\n")
        for split, fraction in SPLIT_FRACTIONS.items():
            image_directory = root / "images" / split
            label_directory = root / "labels" / split
            image_directory.mkdir(parents=True)
            label_directory.mkdir(parents=True)
            for index in range(max(1, round(image_count * fraction))):
                image, boxes = draw_scene(*size, rng)
                stem = f"{split}_{index:05d}"
                (label_directory / f"{stem}.txt").write_text(_format_yolo_rows(boxes, size))
                (image_directory / f"{stem}.jpg").write_bytes(encode_image(image, ".jpg"))


def _format_yolo_rows(boxes: np.ndarray, image_size: tuple[int, int]) -> str:
    rows = np.hstack([get_box_centers(boxes) / image_size, get_box_sizes(boxes) / image_size])
    return "".join(f"0 {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n" for x, y, width, height in rows)
