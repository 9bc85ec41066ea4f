"""Measuring trained benchmark entries. An error in one entry does not affect the others."""

from collections.abc import Callable, Sequence

import torch

from dtd_yolo.analysis.benchmark.accuracy import EntryEvaluation
from dtd_yolo.analysis.benchmark.costs import (
    build_openvino_target,
    build_pytorch_target,
    load_timing_frames,
    measure_model_cost,
)
from dtd_yolo.analysis.benchmark.entries import BenchmarkEntry
from dtd_yolo.analysis.benchmark.results import BenchmarkRow, FailureLog, Latency, TimingConditions
from dtd_yolo.analysis.latency import measure_latencies
from dtd_yolo.data.structures import Sample
from dtd_yolo.torch_inference.predictor import Predictor
from dtd_yolo.utils.progress import console


class Comparison:
    """Evaluates entries as they are added, and then times all of them together.

    Attributes:
        rows: each entry's measurements, by its name.
        evaluations: each entry's detections and metrics, by its name.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        classes: Sequence[str],
        frame_size: tuple[int, int],
        device: torch.device,
        failure_log: FailureLog,
    ) -> None:
        self.rows: dict[str, BenchmarkRow] = {}
        self.evaluations: dict[str, EntryEvaluation] = {}
        self._samples = samples
        self._classes = classes
        self._device = device
        self._failure_log = failure_log
        self._timing_frames = load_timing_frames(samples, frame_size)
        self._baselines_by_test_size: dict[int | None, EntryEvaluation] = {}
        self._timing_functions: dict[tuple[str, TimingConditions], Callable[[], object]] = {}

    def add_entry(self, entry: BenchmarkEntry) -> None:
        console.print(f"{entry.name}: testing")
        with self._failure_log.catch_errors(entry.name):
            input_size = (entry.test_size, entry.test_size) if entry.test_size else None
            predictors = [
                Predictor(run.checkpoint_path, self._device, input_size) for run in entry.runs
            ]
            row = self._add_row(entry, predictors)
            with self._failure_log.catch_errors(f"{entry.name}, its size"):
                row.cost = measure_model_cost(predictors[0], self._timing_frames[0])
            self._add_timing_functions(entry.name, predictors[0])

    def add_latencies(self) -> None:
        console.print("Timing")
        for (name, conditions), median_ms in measure_latencies(self._timing_functions).items():
            self.rows[name].latencies.append(Latency(conditions, median_ms))

    def _add_row(self, entry: BenchmarkEntry, predictors: Sequence[Predictor]) -> BenchmarkRow:
        evaluation = EntryEvaluation(predictors, self._samples, self._classes)
        accuracy = evaluation.summarize_accuracy(self._baselines_by_test_size.get(entry.test_size))
        row = BenchmarkRow(entry.name, entry.model_name, entry.is_pretrained, accuracy)
        self.rows[entry.name] = row
        self.evaluations[entry.name] = evaluation
        self._baselines_by_test_size[entry.test_size] = evaluation
        return row

    def _add_timing_functions(self, name: str, predictor: Predictor) -> None:
        for build_target in (build_pytorch_target, build_openvino_target):
            with self._failure_log.catch_errors(f"{name}, its speed"):
                if target := build_target(predictor, self._timing_frames):
                    target.run_inference()  # An error during timing would abort every entry.
                    self._timing_functions[name, target.conditions] = target.run_inference
