"""No command replaces an existing output file without `--overwrite`."""

from pathlib import Path

import pytest

from dtd_yolo.analysis.benchmark.report import archive_report
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH
from tests.helpers import write_file


@pytest.mark.parametrize(
    "arguments",
    [
        ("export", "absent.pth", "--out", "x.onnx"),
        ("export", "absent.pth", "--out", "x.pth"),
        ("anchors", "absent", "--out", "x.json"),
        ("anchors", "absent", "--plot", "x.png"),
        ("test", "shipped", "--data", "absent", "--show-dir", "x.png"),
        ("config", "x.py"),
    ],
)
def test_command_existing_output_is_refused_before_reading_input(arguments, dtd):
    path = write_file(Path(arguments[-1]), "earlier")
    outcome = dtd(*arguments)
    assert outcome.status == 1
    assert path.name in outcome.err
    assert path.read_text() == "earlier"


def test_export_overwrite_replaces_file(dtd):
    path = write_file(Path("x.pth"), "earlier")
    assert dtd("export", DEFAULT_CHECKPOINT_PATH, "--out", path, "--overwrite").status == 0
    assert path.stat().st_size > 1e6


def test_anchors_overwrite_replaces_file(synthetic_dataset, dtd):
    path = write_file(Path("x.json"), "earlier")
    assert dtd("anchors", synthetic_dataset, "--out", path, "--overwrite").status == 0
    assert "format_version" in path.read_text()


def test_archive_report_repeated_keeps_every_report(tmp_path):
    for text in ("first", "second"):
        write_file(tmp_path / "results.json", text)
        archive_report(tmp_path)
    assert {path.read_text() for path in tmp_path.glob("*/results.json")} == {"first", "second"}
