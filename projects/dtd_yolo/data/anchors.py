"""K-means++ clustering of box sizes, with 1 − IoU as the distance."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from dtd_yolo.data.structures import Sample
from dtd_yolo.media.images import compute_fitted_size
from dtd_yolo.structures.bbox import get_box_sizes
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import write_atomically
from dtd_yolo.utils.versions import check_format_version

FORMAT_VERSION = 1
# The default anchors of YOLOv4-tiny, the baseline for fitted anchors.
DEFAULT_ANCHORS = np.array([(10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319)], float)
DEFAULT_NUM_ANCHORS = 9
COVERAGE_IOU_THRESHOLD = 0.5
MAX_BOXES = 20_000
MAX_ITERATIONS = 300
NUM_RESTARTS = 5
REPLICATION_SCALE = 1.2


class AnchorQuality(TypedDict):
    """The mean IoU of boxes with their best anchor, and the fraction for which it reaches 0.5."""

    mean_iou: float
    coverage: float


def collect_box_sizes(
    samples: Sequence[Sample], input_size: tuple[int, int] | None = None
) -> np.ndarray:
    """Return (N, 2) box sizes in network input pixels. Loose boxes are used only as a fallback."""
    tight_samples = [sample for sample in samples if not sample.loose and len(sample.boxes)]
    box_sizes = [np.empty((0, 2))]
    for sample in tight_samples or samples:
        scale = np.divide(compute_fitted_size(*sample.size, input_size), sample.size)
        box_sizes.append(get_box_sizes(sample.boxes) * scale)
    return np.concatenate(box_sizes)


def compute_shape_iou(box_sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Return the (N, M) IoU of concentric boxes with (N, 2) and (M, 2) sizes."""
    widths = np.minimum(box_sizes[:, :1], anchors[:, 0])
    heights = np.minimum(box_sizes[:, 1:], anchors[:, 1])
    intersections = widths * heights
    return intersections / (box_sizes.prod(1)[:, None] + anchors.prod(1) - intersections)


def fit_anchors(box_sizes: np.ndarray, num_anchors: int, seed: int = 0) -> np.ndarray:
    """Return (num_anchors, 2) anchors by ascending area, from the best of several seeded runs."""
    rng = np.random.default_rng(seed)
    if len(box_sizes) > MAX_BOXES:
        box_sizes = rng.choice(box_sizes, MAX_BOXES, replace=False)
    # Sizes that differ only by rounding error would give K-means++ all-zero sampling weights.
    box_sizes = box_sizes.astype(float).round(2).clip(0.01)
    unique_sizes = np.unique(box_sizes, axis=0)
    if len(unique_sizes) <= num_anchors:
        anchors = _replicate_sizes(unique_sizes, num_anchors)
    else:
        runs = [
            _run_kmeans(box_sizes, _initialize_centroids(box_sizes, num_anchors, rng))
            for _ in range(NUM_RESTARTS)
        ]
        anchors = max(runs, key=lambda run: compute_anchor_quality(box_sizes, run)["mean_iou"])
    return anchors[anchors.prod(1).argsort()].round(2)


def _replicate_sizes(box_sizes: np.ndarray, num_anchors: int) -> np.ndarray:
    """Repeat `box_sizes`, scaled alternately up and down so that no two anchors are equal."""
    repetitions = np.arange(num_anchors) // len(box_sizes)
    exponents = np.ceil(repetitions / 2) * np.where(repetitions % 2, 1, -1)
    return np.resize(box_sizes, (num_anchors, 2)) * REPLICATION_SCALE ** exponents[:, None]


def _initialize_centroids(
    box_sizes: np.ndarray, num_anchors: int, rng: np.random.Generator
) -> np.ndarray:
    centroids = rng.choice(box_sizes, 1)
    while len(centroids) < num_anchors:
        weights = (1 - compute_shape_iou(box_sizes, centroids).max(1)) ** 2
        centroids = np.vstack([centroids, rng.choice(box_sizes, p=weights / weights.sum())])
    return centroids


def _run_kmeans(box_sizes: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    previous_assignments = np.full(len(box_sizes), -1)
    for _ in range(MAX_ITERATIONS):
        assignments = compute_shape_iou(box_sizes, centroids).argmax(1)
        if (assignments == previous_assignments).all():
            break
        for cluster in np.unique(assignments):
            centroids[cluster] = box_sizes[assignments == cluster].mean(0)
        previous_assignments = assignments
    return centroids


def compute_anchor_quality(box_sizes: np.ndarray, anchors: np.ndarray) -> AnchorQuality:
    best_ious = compute_shape_iou(box_sizes, anchors).max(1)
    return {
        "mean_iou": float(best_ious.mean()),
        "coverage": float((best_ious >= COVERAGE_IOU_THRESHOLD).mean()),
    }


def write_anchor_file(path: Path, anchors: np.ndarray) -> None:
    content = {"format_version": FORMAT_VERSION, "anchors": anchors.tolist()}
    write_atomically(path, json.dumps(content) + "\n")


def read_anchor_file(path: Path) -> np.ndarray:
    try:
        content = json.loads(path.read_bytes())
        check_format_version(content["format_version"], FORMAT_VERSION, path)
        anchors = np.array(content["anchors"], float)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path}: not an anchor file from `dtd anchors --out`") from None
    if anchors.shape[1:] != (2,) or not (np.isfinite(anchors) & (anchors > 0)).all():
        raise UserError(f"{path}: anchors must be pairs of a positive width and height")
    return anchors
