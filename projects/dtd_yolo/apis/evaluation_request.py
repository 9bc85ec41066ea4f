"""The request and result types of an evaluation, for checkpoints and exported models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dtd_yolo.data.history import get_directory_names
from dtd_yolo.data.names import parse_split_name
from dtd_yolo.evaluation.detection_evaluation import Evaluation


@dataclass(frozen=True)
class EvaluationRequest:
    """The arguments of `dtd test`.

    Attributes:
        model: a checkpoint or an exported model.
        config: a file or a packaged name. Without it, a checkpoint's stored config is used.
        options: `KEY=VALUE` changes to the config.
        data_root: without it, the config's directories, or else those that the model trained on.
        split: without it, the config's test split, or see `get_default_split`.
        show_dir: receives the precision-recall curve and sample detections.
        out: a pickle file for the predictions, in MMDetection's format.
        tta: merge the predictions for each frame and its horizontal flip.
        work_dir: receives the log and the metrics; by default nothing is kept.
    """

    model: Path
    config: str | None = None
    options: Sequence[str] = ()
    data_root: Sequence[str] | None = None
    data_options: Mapping[str, Any] = field(default_factory=dict)
    split: str | None = None
    device: str | None = None
    launcher: str | None = None
    show_dir: Path | None = None
    out: Path | None = None
    tta: bool = False
    work_dir: Path | None = None

    def get_default_split(self, trained_with: Mapping[str, Any]) -> str | None:
        """Return `all` for new directories that are themselves named `test` or `val`."""
        names = get_directory_names({"data_root": self.data_root})
        is_held_out = names and all(parse_split_name(name) in ("val", "test") for name in names)
        is_new = set(names).isdisjoint(get_directory_names(trained_with))
        return "all" if is_held_out and is_new else None


@dataclass(frozen=True)
class EvaluationResult:
    """The result of `evaluate_model`.

    Attributes:
        evaluation: None if the config has no `DroneMetric`.
        other_metrics: the values of any other metrics, by MMEngine's prefixed keys.
    """

    split: str | None
    evaluation: Evaluation | None
    score_thr: float | None
    trained_on_fields: dict[str, Any]
    other_metrics: dict[str, Any] = field(default_factory=dict)

    def build_report(self) -> dict[str, Any]:
        """Return the record that `dtd test --json` prints."""
        report = self.evaluation.build_report(self.score_thr) if self.evaluation else {}
        return {"split": self.split, **report, **self.trained_on_fields, **self.other_metrics}
