"""The records of a benchmark's result, and their JSON form."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from dtd_yolo.apis.errors import get_user_message
from dtd_yolo.config.budget import Budget
from dtd_yolo.utils.progress import console

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TimingConditions:
    """The setup of a latency measurement. `covers` names the stages that are timed."""

    runtime: str
    hardware: str
    covers: str
    precision: str = "float32"


@dataclass(frozen=True)
class Latency:
    conditions: TimingConditions
    median_ms: float


@dataclass(frozen=True)
class ModelCost:
    """The cost of one frame. `shape` is the network input's height and width."""

    params: int
    gflops: float
    shape: list[int]
    file_mb: float
    peak_mb: float


@dataclass(frozen=True)
class Estimate:
    """A value with the bounds of its 95% confidence interval."""

    value: float
    interval: list[float]


@dataclass(frozen=True)
class AccuracySummary:
    """The metrics of one row.

    Attributes:
        metric_name: the primary metric: `AP50`, or `centre_AP` if all boxes are loose.
        primary_metric: its mean over the seeds.
        gain: its difference from the previous row that was tested at the same input size.
        mean_metrics: the mean of every value in `seed_metrics`.
        seed_metrics: each seed's metrics, score threshold and elapsed budget.
    """

    metric_name: str
    primary_metric: Estimate
    gain: Estimate | None
    mean_metrics: dict[str, float]
    seed_metrics: list[dict[str, float]]

    def to_dict(self) -> dict[str, Any]:
        fields = {**self.mean_metrics, f"{self.metric_name}_interval": self.primary_metric.interval}
        if self.gain:
            fields |= {"gain": self.gain.value, "gain_interval": self.gain.interval}
        return {**fields, "seeds": self.seed_metrics}


@dataclass
class BenchmarkRow:
    """The measurements of one `BenchmarkEntry`. `cost` is None if its measurement failed."""

    name: str
    model_name: str
    is_pretrained: bool
    accuracy: AccuracySummary
    cost: ModelCost | None = None
    latencies: list[Latency] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "model": self.model_name,
            "pretrained": self.is_pretrained,
            **self.accuracy.to_dict(),
            "latency": [
                {**asdict(latency.conditions), "ms": latency.median_ms}
                for latency in self.latencies
            ],
            **(asdict(self.cost) if self.cost else {}),
        }


@dataclass(frozen=True)
class BenchmarkResult:
    """All rows of a benchmark, and the conditions that they share.

    Attributes:
        threshold_split: the split on which each run's score threshold was selected.
        trained_on_fields: from `TrainedImages.select_samples`.
        budget: each run's limit; None if configs keep their schedules.
        failures: error messages, by the name of the row or run.
    """

    dataset_names: list[str]
    split: str
    threshold_split: str
    num_images: int
    trained_on_fields: dict[str, Any]
    budget: Budget | None
    frame_size: tuple[int, int]
    library_versions: dict[str, str]
    rows: list[BenchmarkRow]
    failures: dict[str, str]

    def group_latencies_by_runtime(self) -> dict[str, list[tuple[BenchmarkRow, Latency]]]:
        groups: dict[str, list[tuple[BenchmarkRow, Latency]]] = {}
        for row in self.rows:
            for latency in row.latencies:
                groups.setdefault(latency.conditions.runtime, []).append((row, latency))
        return groups

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "data": self.dataset_names,
            "split": self.split,
            "threshold_from": self.threshold_split,
            "images": self.num_images,
            **self.trained_on_fields,
            "budget": {self.budget.unit: self.budget.limit} if self.budget else {},
            "frame": self.frame_size,
            "versions": self.library_versions,
            "rows": [row.to_dict() for row in self.rows],
            "failures": self.failures,
        }


class FailureLog:
    """Collects and prints errors by name, so that one failing config does not stop the others."""

    def __init__(self) -> None:
        self.messages: dict[str, str] = {}

    def record_error(self, name: str, error: BaseException) -> None:
        self.messages[name] = summarize_error(error)
        console.print(f"error: {name}: {self.messages[name]}")

    @contextmanager
    def catch_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A user's config or model can raise any exception.
            self.record_error(name, error)


def summarize_error(error: BaseException) -> str:
    """Return the first line of the message. For an unexpected error, prefix its type."""
    message = get_user_message(error) or f"{type(error).__name__}: {str(error).strip()}"
    return message.partition("\n")[0]
