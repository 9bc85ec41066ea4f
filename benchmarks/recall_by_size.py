"""The shipped model's drone recall by size, and its AP on frames stretched back to 16:9.

python -m benchmarks.recall_by_size CAMPUS_DIR

The dataset has few very small or very large drones, so every test image is rescaled until its
drone has each of `OBJECT_SIZES`, and cropped around the drone to at most 1920×1080.
"""

import sys
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.common import save_results
from dtd_yolo import Detector
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.structures import AnnotatedDataset, Sample
from dtd_yolo.evaluation.detection_evaluation import MIN_EVALUATION_SCORE, Evaluation
from dtd_yolo.media.images import read_image
from dtd_yolo.structures.bbox import compute_box_areas, get_box_centers

MAX_FRAME_SIZE = np.array([1920, 1080])
OBJECT_SIZES = (6, 8, 12, 16, 32, 64, 128, 256, 360)
# Upscaling by more than this leaves too little detail to be representative.
MAX_SCALE = 6
# Most of the frames were 16:9 before they were stored as squares.
WIDESCREEN_SCALE = np.array([16 / 9, 1])


def rescale_sample(sample: Sample, scale: np.ndarray) -> tuple[Sample, np.ndarray]:
    """Scale the image by `scale` (x, y), crop it around its first box, and return both."""
    size = (scale * sample.size).round().astype(int)
    interpolation = cv2.INTER_AREA if scale.max() < 1 else cv2.INTER_CUBIC
    image = cv2.resize(read_image(sample.path), size.tolist(), interpolation=interpolation)
    boxes = sample.boxes * np.tile(size / sample.size, 2)
    max_origin = (size - MAX_FRAME_SIZE).clip(0)
    origin = (get_box_centers(boxes[0]) - MAX_FRAME_SIZE / 2).clip(0, max_origin).astype(int)
    left, top = origin
    right, bottom = origin + MAX_FRAME_SIZE
    crop = image[top:bottom, left:right]
    return replace(sample, boxes=boxes - np.tile(origin, 2), size=crop.shape[1::-1]), crop


def evaluate_at_scales(
    detector: Detector, dataset: AnnotatedDataset, scales: list[np.ndarray]
) -> dict[str, float]:
    """Score the test split with one of `scales` per image, skipping those above `MAX_SCALE`."""
    samples = []
    detections = []
    for sample, scale in zip(dataset.get_split("test"), scales, strict=True):
        if scale.max() <= MAX_SCALE:
            scaled_sample, image = rescale_sample(sample, scale)
            samples.append(scaled_sample)
            detections.append(detector(image))
    evaluation = Evaluation(samples, dataset.classes, detections)
    metrics = evaluation.compute_metrics(detector.metadata.score_thr)
    rounded_metrics = {key: round(metrics[key], 3) for key in ("recall", "precision", "AP50")}
    return {"images": len(samples), **rounded_metrics}


def main(data_directory: str) -> None:
    dataset = load_data(data_directory)
    detector = Detector(score_thr=MIN_EVALUATION_SCORE)
    native_sizes = [
        np.sqrt(compute_box_areas(sample.boxes[0])) for sample in dataset.get_split("test")
    ]
    results = {}
    for object_size in OBJECT_SIZES:
        scales = [np.full(2, object_size / native_size) for native_size in native_sizes]
        results[f"{object_size} px"] = evaluate_at_scales(detector, dataset, scales)
    scales = [WIDESCREEN_SCALE] * len(native_sizes)
    results["stretched to 16:9"] = evaluate_at_scales(detector, dataset, scales)
    save_results("recall_by_size", results)


if __name__ == "__main__":
    main(sys.argv[1])
