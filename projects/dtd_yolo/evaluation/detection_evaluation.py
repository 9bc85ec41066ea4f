"""The metrics of one split's detections."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from dtd_yolo.data.structures import Sample, find_class_indices
from dtd_yolo.evaluation.coco_ap import compute_coco_ap
from dtd_yolo.evaluation.pr_curve import (
    COCO_RECALL_LEVELS,
    VOC07_RECALL_LEVELS,
    PrecisionRecallCurve,
    bootstrap_ap,
    compute_confidence_interval,
)
from dtd_yolo.inference.detector import Detector
from dtd_yolo.structures.detections import Detections
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import track_progress

# The minimum score of a detection that counts towards AP.
MIN_EVALUATION_SCORE = 0.01


def match_classes(model_classes: Sequence[str], data_classes: Sequence[str]) -> np.ndarray:
    """Return, for each model class, the index of the data class with that name, or -1.

    A single model class matches a single data class whatever their names.
    """
    if len(model_classes) == len(data_classes) == 1:
        return np.zeros(1, int)
    indices = find_class_indices(data_classes, model_classes)
    if all(index is None for index in indices):
        raise UserError(
            f"the model has the classes {', '.join(model_classes)}, but the data has"
            f" {', '.join(data_classes)}; match them with --rename OLD=NEW"
        )
    return np.array([-1 if index is None else index for index in indices])


class Evaluation:
    """The scores of the classes that both the model and the data have, as fractions from 0 to 1.

    Samples with tight and with loose boxes are never pooled in an AP: loose ones give `centre_AP`.

    Attributes:
        class_ids: the indices in `classes` of the classes that are scored.
        detections: each sample's detections of those classes, by descending score.
    """

    def __init__(
        self, samples: Sequence[Sample], classes: Sequence[str], detections: Sequence[Detections]
    ) -> None:
        model_classes = detections[0].classes
        self.samples = samples
        # Background images name no class, so a detection of any class is a false positive.
        self.classes = tuple(classes or model_classes)
        class_map = match_classes(model_classes, self.classes)
        self.class_ids = sorted(set(class_map[class_map >= 0].tolist()))
        self.detections = [
            _remap_and_sort(image_detections, class_map, self.classes)
            for image_detections in detections
        ]

    @classmethod
    def from_detector(
        cls, detector: Detector, samples: Sequence[Sample], classes: Sequence[str]
    ) -> "Evaluation":
        """Run `detector`, whose score threshold should be `MIN_EVALUATION_SCORE`, on `samples`."""
        match_classes(detector.classes, classes or detector.classes)  # Fail before the slow part.
        detections = [detector(sample.path) for sample in track_progress(samples, "Detecting")]
        return cls(samples, classes, detections)

    @cached_property
    def curves(self) -> dict[str, dict[str, PrecisionRecallCurve]]:
        """For "AP50" and "centre_AP", the curve of each class that has ground truth."""
        curves: dict[str, dict[str, PrecisionRecallCurve]] = {}
        for metric_name, is_loose in (("AP50", False), ("centre_AP", True)):
            samples, detections = self._select_samples(is_loose)
            if not samples:
                continue
            for class_id in self.class_ids:
                curve = PrecisionRecallCurve.from_detections(samples, detections, [class_id])
                if curve.gt_counts.any():
                    curves.setdefault(metric_name, {})[self.classes[class_id]] = curve
        return curves

    def compute_metrics(self, score_thr: float | None = None) -> dict[str, float]:
        """Return the APs, and precision and recall at `score_thr` or else at the best F1."""
        curve = PrecisionRecallCurve.from_detections(self.samples, self.detections, self.class_ids)
        score_thr = score_thr or max(round(curve.find_best_threshold(), 3), MIN_EVALUATION_SCORE)
        precision, recall = curve.get_precision_recall(score_thr)
        metrics = {"score_thr": score_thr, "precision": precision, "recall": recall}
        if tight_curves := self.curves.get("AP50"):
            samples, detections = self._select_samples(is_loose=False)
            metrics |= compute_coco_ap(samples, detections, self.classes, self.class_ids)
            metrics["AP50_voc_area"] = _compute_mean_ap(tight_curves.values(), None)
            metrics["AP50_voc_11point"] = _compute_mean_ap(
                tight_curves.values(), VOC07_RECALL_LEVELS
            )
        if loose_curves := self.curves.get("centre_AP"):
            metrics["centre_AP"] = _compute_mean_ap(loose_curves.values(), COCO_RECALL_LEVELS)
        return metrics

    def compute_class_metrics(self) -> dict[str, dict[str, float]]:
        """Return the AP of each curve in `curves`, under the same keys."""
        return {
            metric_name: {class_name: curve.compute_ap() for class_name, curve in curves.items()}
            for metric_name, curves in self.curves.items()
        }

    def count_false_positives(self, score_thr: float) -> dict[str, Any]:
        """Count false positives at `score_thr`: on all images, and on those without objects."""
        counts_by_class = {}
        for class_id in self.class_ids:
            curve = PrecisionRecallCurve.from_detections(self.samples, self.detections, [class_id])
            is_false_positive = ~curve.is_true_positive[curve.scores >= score_thr]
            counts_by_class[self.classes[class_id]] = int(is_false_positive.sum())
        background_counts = [
            int((detections.scores >= score_thr).sum())
            for sample, detections in zip(self.samples, self.detections, strict=True)
            if not len(sample.boxes) and not len(sample.ignored_boxes)
        ]
        counts: dict[str, Any] = {
            "false_positives": sum(counts_by_class.values()),
            "false_positives_by_class": counts_by_class,
            "background_images": len(background_counts),
        }
        if background_counts:
            counts["false_positives_per_100_background_images"] = (
                100 * sum(background_counts) / len(background_counts)
            )
        return counts

    def build_report(self, score_thr: float | None = None) -> dict[str, Any]:
        """Return the metrics, with false positives, confidence intervals and per-class APs."""
        report: dict[str, Any] = {"images": len(self.samples), **self.compute_metrics(score_thr)}
        report |= self.count_false_positives(report["score_thr"])
        if not self.curves:  # Both are undefined without ground truth.
            del report["precision"]
            del report["recall"]
        for metric_name, ap_by_class in self.compute_class_metrics().items():
            resampled_aps = bootstrap_ap(list(self.curves[metric_name].values()))
            report[f"{metric_name}_interval"] = compute_confidence_interval(resampled_aps)
            report[f"{metric_name}_by_class"] = ap_by_class
        unscored_classes = [
            name for class_id, name in enumerate(self.classes) if class_id not in self.class_ids
        ]
        if unscored_classes:
            report["classes_not_in_model"] = unscored_classes
        return report

    def _select_samples(self, is_loose: bool) -> tuple[list[Sample], list[Detections]]:
        indices = [index for index, sample in enumerate(self.samples) if sample.loose == is_loose]
        samples = [self.samples[index] for index in indices]
        return samples, [self.detections[index] for index in indices]


def _remap_and_sort(
    detections: Detections, class_map: np.ndarray, classes: tuple[str, ...]
) -> Detections:
    """Map class ids through `class_map`, drop those mapped to -1, and sort by descending score."""
    class_ids = class_map[detections.class_ids]
    remapped = Detections(detections.boxes, detections.scores, class_ids, classes)[class_ids >= 0]
    return remapped[np.argsort(-remapped.scores, kind="stable")]


def _compute_mean_ap(curves: Iterable[PrecisionRecallCurve], recall_levels: int | None) -> float:
    return float(np.mean([curve.compute_ap(recall_levels) for curve in curves]))
