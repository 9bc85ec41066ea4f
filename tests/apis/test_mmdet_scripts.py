"""MMDetection's own `train.py` and `test.py` behave as `dtd train` and `dtd test` do."""

import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from mmengine.fileio import load

from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH, find_config
from tests.engine.tiny_runs import (
    TINY_DATA,
    build_tiny_arguments,
    list_tiny_options,
    read_checkpoint,
)

SCRIPT_DIRECTORY = Path(find_spec("mmdet").origin).with_name(".mim") / "tools"


@pytest.fixture
def run_script(monkeypatch, capsys):
    """Run a script with `dtd-fast` on `TINY_DATA`, and return its standard output."""

    def run(name, *arguments, options=()):
        options = ["--cfg-options", f"data_root={TINY_DATA}", *options]
        command = [SCRIPT_DIRECTORY / name, find_config("dtd-fast"), *arguments, *options]
        monkeypatch.setattr(sys, "argv", list(map(str, command)))
        monkeypatch.setenv("LOCAL_RANK", "0")  # The scripts would set it for the whole process.
        runpy.run_path(sys.argv[0], run_name="__main__")
        return capsys.readouterr().out

    return run


def test_mmdet_train_script_gives_same_weights_and_resumes_from_path(run_script, dtd):
    output = run_script(
        "train.py", "--work-dir", "run", options=list_tiny_options("dtd-fast", [], 1)
    )
    assert "drone/AP50" in output
    assert dtd(*build_tiny_arguments("expected")).status == 0
    torch.testing.assert_close(
        read_checkpoint("run/best.pth")["state_dict"],
        read_checkpoint("expected/best.pth")["state_dict"],
    )
    flags = ["--work-dir", "longer", "--resume", "run/last.pth"]
    output = run_script("train.py", *flags, options=list_tiny_options("dtd-fast", [], 2))
    assert re.findall(r"Epoch\(train\) \[(\d)\]", output) == ["2"]


@pytest.mark.parametrize("flags", [[], ["--tta"]], ids=["plain", "tta"])
def test_mmdet_test_script_checkpoint_with_more_classes_gives_same_results(flags, run_script, dtd):
    shown = Path("shown").absolute()
    arguments = [DEFAULT_CHECKPOINT_PATH, *flags]
    output = run_script("test.py", *arguments, "--out", "actual.pkl", "--show-dir", shown)
    flags = ["--data", TINY_DATA, "--json", "--out", "expected.pkl"]
    (report,) = dtd("test", "dtd-fast", *arguments, *flags).records
    assert f"drone/AP50: {report['AP50']:.4f}" in output
    assert len(list(shown.iterdir())) == 2
    actual, expected = (
        [record["pred_instances"] for record in load(name)]
        for name in ("actual.pkl", "expected.pkl")
    )
    assert len(expected[0]["scores"])
    torch.testing.assert_close(actual, expected)
