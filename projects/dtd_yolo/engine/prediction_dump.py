"""Writing a test's predictions for MMDetection's analysis tools."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.evaluation import DumpDetResults
from mmengine.fileio import dump

from dtd_yolo.utils.fileio import replace_atomically


class DumpPredictions(DumpDetResults):
    """Writes MMDetection's records atomically, each with the `classes` that its labels index."""

    def __init__(self, path: Path, classes: Sequence[str]) -> None:
        super().__init__(str(path), collect_device="gpu")
        self.classes = tuple(classes)

    def compute_metrics(self, results: list[dict[str, Any]]) -> dict[str, float]:
        with replace_atomically(Path(self.out_file_path)) as temporary_path:
            dump([record | {"classes": self.classes} for record in results], temporary_path, "pkl")
        return {}
