"""Compute box geometry.

Boxes are float `x1, y1, x2, y2`, 0-based, in pixels of the upright image.
"""

import numpy as np


def get_box_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the (..., 2) widths and heights of (..., 4) boxes."""
    return boxes[..., 2:] - boxes[..., :2]


def get_box_centers(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def compute_box_areas(boxes: np.ndarray) -> np.ndarray:
    return get_box_sizes(boxes).prod(-1)


def clip_boxes(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    return boxes.clip(0, np.array([width, height, width, height], boxes.dtype))


def compute_intersection_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (N, M) pairwise intersection areas of (N, 4) and (M, 4) boxes."""
    top_left = np.maximum(first[:, None, :2], second[None, :, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return (bottom_right - top_left).clip(0).prod(-1)


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (N, M) pairwise IoU of (N, 4) and (M, 4) boxes."""
    intersections = compute_intersection_areas(first, second)
    unions = compute_box_areas(first)[:, None] + compute_box_areas(second)[None] - intersections
    return intersections / np.maximum(unions, 1e-9)


def contains_points(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return an (N, M) mask of which (N, 2) points lie in which (M, 4) boxes."""
    points = points[:, None]
    return np.asarray(((points >= boxes[:, :2]) & (points <= boxes[:, 2:])).all(-1))
