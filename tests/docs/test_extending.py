"""Runs the files and commands of docs/extending.md, with a small training budget."""

import json
import re
import shlex
from functools import partial
from importlib import import_module
from pathlib import Path

from dtd_yolo.analysis.benchmark import comparison
from dtd_yolo.checkpoint.safe_loading import load_from_file
from tests.docs.markdown import read_code_blocks

PAGE_PATH = Path(__file__).parents[2] / "docs/extending.md"
NUM_STEPS = 2
CFG_OPTIONS = [
    "--cfg-options",
    "train_dataloader.batch_size=8",
    "model.look_head.looks_per_step=4",
    "default_hooks.mining=None",
]
# Appended to the page's commands. The last occurrence of an option takes precedence.
EXTRA_ARGUMENTS = {
    "data": ["--images", 20],
    "train": ["--steps", NUM_STEPS, *CFG_OPTIONS],
    "benchmark": ["--steps", NUM_STEPS, "--frame", 96, 64, "--jobs", 2, *CFG_OPTIONS],
}


def write_example_files():
    for source in read_code_blocks(PAGE_PATH, "python"):
        Path(re.match(r"# (\w+\.py)\n", source)[1]).write_text(source)


def run_example_commands(dtd, monkeypatch):
    for line in "".join(read_code_blocks(PAGE_PATH, "sh")).splitlines():
        if line == 'export PYTHONPATH="$PWD"':
            monkeypatch.syspath_prepend(Path.cwd())
            continue
        program, command, *arguments = shlex.split(line)
        assert program == "dtd"
        outcome = dtd(command, *arguments, *EXTRA_ARGUMENTS.get(command, []))
        assert outcome.status == 0, f"{line}\n{outcome.err}"


def count_calls(monkeypatch, owner, method_name):
    calls = []
    method = getattr(owner, method_name)

    def record_call(*args):
        calls.append(method_name)
        return method(*args)

    monkeypatch.setattr(owner, method_name, record_call)
    return calls


def test_extending_page_examples_reach_benchmark_row(dtd, monkeypatch):
    measure_latencies = partial(
        comparison.measure_latencies, num_rounds=1, round_seconds=0.001, delay_seconds=0
    )
    monkeypatch.setattr(comparison, "measure_latencies", measure_latencies)
    write_example_files()
    with monkeypatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        loss_class = import_module("custom_losses").RelativeL1Loss
        transform_class = import_module("custom_transforms").RandomMotionBlur
    loss_calls = count_calls(monkeypatch, loss_class, "compute_losses")
    transform_calls = count_calls(monkeypatch, transform_class, "apply")

    run_example_commands(dtd, monkeypatch)

    assert len(loss_calls) == NUM_STEPS
    assert transform_calls
    state_dict = load_from_file("run/best.pth")["state_dict"]
    assert sum(key.endswith("gate.weight") for key in state_dict) == 2
    detection_records = Path("detections/detections.jsonl").read_text().splitlines()
    assert len(detection_records) == len(list(Path("data/images/test").iterdir()))
    baseline_row, residual_row = json.loads(Path("benchmark/results.json").read_text())["rows"]
    assert residual_row["name"] == "residual"
    assert residual_row["params"] < baseline_row["params"]
    assert [latency["covers"] for latency in residual_row["latency"]] == ["array to boxes"] * 2
