"""The detection accuracy of one benchmark entry, averaged over its seeds."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from dtd_yolo.analysis.benchmark.job_pool import hash_values
from dtd_yolo.analysis.benchmark.results import AccuracySummary, Estimate
from dtd_yolo.data.structures import Sample
from dtd_yolo.evaluation.detection_evaluation import Evaluation
from dtd_yolo.evaluation.pr_curve import bootstrap_ap, compute_confidence_interval
from dtd_yolo.media.images import read_image
from dtd_yolo.structures.detections import Detections
from dtd_yolo.torch_inference.predictor import Predictor
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import get_file_fingerprint, replace_atomically
from dtd_yolo.utils.progress import track_progress


def _write_detections(path: Path, image_detections: Sequence[Detections]) -> None:
    tables = [
        np.column_stack([detections.boxes, detections.scores, detections.class_ids])
        for detections in image_detections
    ]
    with replace_atomically(path) as temporary_path:
        np.savez(temporary_path, rows=np.vstack(tables), ends=np.cumsum(list(map(len, tables))))


def _read_detections(path: Path, classes: tuple[str, ...]) -> list[Detections]:
    with np.load(path) as arrays:
        tables = np.split(arrays["rows"].astype(np.float32), arrays["ends"][:-1])
    return [
        Detections(table[:, :4], table[:, 4], table[:, 5].astype(int), classes) for table in tables
    ]


def _detect_with_cache(predictor: Predictor, samples: Sequence[Sample]) -> list[Detections]:
    """Detect in every sample. The cache is valid until the checkpoint or an image changes."""
    input_paths = [predictor.path, *(sample.path for sample in samples)]
    cache_key = hash_values(predictor.input_size, list(map(get_file_fingerprint, input_paths)))
    cache_path = predictor.path.with_name(f"detections-{cache_key}.npz")
    if not cache_path.exists():
        images = (read_image(sample.path) for sample in track_progress(samples, "Testing"))
        _write_detections(cache_path, [predictor(image) for image in images])
    return _read_detections(cache_path, predictor.classes)


class EntryEvaluation:
    """Evaluates one predictor per seed on the same samples.

    Attributes:
        metric_name: `AP50`, or `centre_AP` if all boxes are loose.
    """

    def __init__(
        self, predictors: Sequence[Predictor], samples: Sequence[Sample], classes: Sequence[str]
    ) -> None:
        self.seed_evaluations = [
            Evaluation(samples, classes, _detect_with_cache(predictor, samples))
            for predictor in predictors
        ]
        if not self.seed_evaluations[0].curves:
            raise UserError("the split has no boxes of the model's classes to score")
        self.metric_name = next(iter(self.seed_evaluations[0].curves))
        self.seed_metrics = [
            evaluation.compute_metrics(predictor.meta["score_thr"]) | predictor.meta["elapsed"]
            for evaluation, predictor in zip(self.seed_evaluations, predictors, strict=True)
        ]
        self.mean_metrics = {
            key: float(np.mean([metrics[key] for metrics in self.seed_metrics]))
            for key in self.seed_metrics[0]
        }

    @cached_property
    def bootstrap_aps(self) -> np.ndarray:
        curves = [
            curve
            for evaluation in self.seed_evaluations
            for curve in evaluation.curves[self.metric_name].values()
        ]
        return bootstrap_ap(curves)

    def summarize_accuracy(self, baseline: "EntryEvaluation | None") -> AccuracySummary:
        """Summarize the metrics. The gain over `baseline` gets a paired bootstrap interval."""
        mean_ap = self.mean_metrics[self.metric_name]
        gain = None
        if baseline:
            gain = Estimate(
                mean_ap - baseline.mean_metrics[self.metric_name],
                compute_confidence_interval(self.bootstrap_aps - baseline.bootstrap_aps),
            )
        return AccuracySummary(
            metric_name=self.metric_name,
            primary_metric=Estimate(mean_ap, compute_confidence_interval(self.bootstrap_aps)),
            gain=gain,
            mean_metrics=self.mean_metrics,
            seed_metrics=self.seed_metrics,
        )
