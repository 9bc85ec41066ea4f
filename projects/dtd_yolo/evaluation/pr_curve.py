"""Matching of detections to ground truth, and the resulting precision-recall curves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dtd_yolo.data.structures import Sample
from dtd_yolo.structures.bbox import (
    compute_box_areas,
    compute_intersection_areas,
    compute_iou,
    contains_points,
    get_box_centers,
)
from dtd_yolo.structures.detections import Detections

MATCH_IOU_THRESHOLD = 0.5
COCO_RECALL_LEVELS = 101
VOC07_RECALL_LEVELS = 11
NUM_BOOTSTRAP_SAMPLES = 1000
# The threshold to report when no detection is a true positive.
FALLBACK_SCORE_THRESHOLD = 0.5


def match_detections(
    sample: Sample, detections: Detections, class_id: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores of one class's detections, and whether each is a true positive.

    `detections` must be sorted by descending score. Each is greedily matched to an unmatched box:
    one with an IoU of at least 0.5 or, in a loose sample, one that contains its center. Unmatched
    detections on an ignored region are omitted.
    """
    detections = detections[detections.class_ids == class_id]
    gt_boxes = sample.boxes[sample.class_ids == class_id]
    ious = compute_iou(detections.boxes, gt_boxes)
    if sample.loose:
        is_candidate = contains_points(gt_boxes, get_box_centers(detections.boxes))
    else:
        is_candidate = ious >= MATCH_IOU_THRESHOLD
    is_true_positive = np.zeros(len(detections), bool)
    for index in np.flatnonzero(is_candidate.any(1)):
        if is_candidate[index].any():
            gt_index = np.where(is_candidate[index], ious[index], -1).argmax()
            is_candidate[:, gt_index] = False
            is_true_positive[index] = True

    ignored_boxes = sample.ignored_boxes[sample.ignored_class_ids == class_id]
    intersections = compute_intersection_areas(detections.boxes, ignored_boxes)
    min_intersections = MATCH_IOU_THRESHOLD * compute_box_areas(detections.boxes)
    is_ignored = (intersections >= min_intersections[:, None]).any(1)
    is_scored = is_true_positive | ~is_ignored
    return detections.scores[is_scored], is_true_positive[is_scored]


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """The N matched detections of S scenes, by descending score.

    Attributes:
        scores: (N,) float.
        is_true_positive: (N,) bool.
        scene_indices: (N,) the scene of each detection, from 0 to S - 1.
        gt_counts: (S,) the number of ground-truth boxes in each scene.
    """

    scores: np.ndarray
    is_true_positive: np.ndarray
    scene_indices: np.ndarray
    gt_counts: np.ndarray

    @classmethod
    def from_detections(
        cls, samples: Sequence[Sample], detections: Sequence[Detections], class_ids: Sequence[int]
    ) -> "PrecisionRecallCurve":
        _, sample_scenes = np.unique([sample.scene for sample in samples], return_inverse=True)
        scores = []
        is_true_positive = []
        scene_indices = []
        for sample, image_detections, scene in zip(samples, detections, sample_scenes, strict=True):
            for class_id in class_ids:
                class_scores, class_matches = match_detections(sample, image_detections, class_id)
                scores.append(class_scores)
                is_true_positive.append(class_matches)
                scene_indices.append(np.full(len(class_scores), scene))
        order = np.argsort(-np.concatenate(scores), kind="stable")
        sample_gt_counts = [np.isin(sample.class_ids, class_ids).sum() for sample in samples]
        return cls(
            np.concatenate(scores)[order],
            np.concatenate(is_true_positive)[order],
            np.concatenate(scene_indices)[order],
            np.bincount(sample_scenes, sample_gt_counts),
        )

    def compute_points(
        self, scene_weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the precision and recall after each detection, counting scenes by (S,) weights."""
        if scene_weights is None:
            scene_weights = np.ones(len(self.gt_counts))
        detection_weights = scene_weights[self.scene_indices]
        true_positive_counts = np.cumsum(detection_weights * self.is_true_positive)
        precision = true_positive_counts / np.cumsum(detection_weights).clip(1)
        recall = true_positive_counts / max(self.gt_counts @ scene_weights, 1)
        return precision, recall

    def compute_ap(
        self,
        recall_levels: int | None = COCO_RECALL_LEVELS,
        scene_weights: np.ndarray | None = None,
    ) -> float:
        """Return the mean precision at `recall_levels` recalls, or the exact area if it is None."""
        precision, recall = self.compute_points(scene_weights)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        if recall_levels is None:
            return float(envelope @ np.diff(recall, prepend=0))
        indices = recall.searchsorted(np.linspace(0, 1, recall_levels))
        return float(np.append(envelope, 0)[indices].mean())

    def get_precision_recall(self, score_thr: float) -> tuple[float, float]:
        is_true_positive = self.is_true_positive[self.scores >= score_thr]
        precision = is_true_positive.sum() / max(len(is_true_positive), 1)
        recall = is_true_positive.sum() / max(self.gt_counts.sum(), 1)
        return float(precision), float(recall)

    def find_best_threshold(self) -> float:
        """Return the midpoint between the score that maximizes F1 and the next lower score."""
        if not self.is_true_positive.any():
            return FALLBACK_SCORE_THRESHOLD
        precision, recall = self.compute_points()
        f1_scores = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
        best_index = f1_scores.argmax()
        return float(np.append(self.scores, 0)[best_index : best_index + 2].mean())


def bootstrap_ap(curves: Sequence[PrecisionRecallCurve]) -> np.ndarray:
    """Return the mean AP of `curves` for each seeded bootstrap sample of their scenes."""
    scene_count = len(curves[0].gt_counts)
    probabilities = np.full(scene_count, 1 / scene_count)
    rng = np.random.default_rng(0)
    mean_aps = []
    for scene_weights in rng.multinomial(scene_count, probabilities, NUM_BOOTSTRAP_SAMPLES):
        aps = [
            curve.compute_ap(scene_weights=scene_weights)
            for curve in curves
            if curve.gt_counts @ scene_weights
        ]
        if aps:
            mean_aps.append(np.mean(aps))
    return np.array(mean_aps)


def compute_confidence_interval(bootstrap_values: np.ndarray) -> list[float]:
    """Return the bounds of the 95% percentile interval."""
    return np.percentile(bootstrap_values, [2.5, 97.5]).tolist()
