import itertools
import json
import math
from pathlib import Path

import pytest
import torch

from dtd_yolo.engine.hooks.training_timer_hook import CLOCKS
from dtd_yolo.training import BudgetCosineLR
from tests.engine.tiny_runs import build_tiny_arguments, fill_disk_at_epoch, read_checkpoint


def build_budget_arguments(work_dir, *flags):
    return build_tiny_arguments(work_dir, "default_hooks.mining.interval=5", *flags, epochs=None)


def test_budget_steps_are_exact_and_resume_to_same_weights(dtd):
    assert dtd(*build_budget_arguments("complete", "--steps", 13)).status == 0
    with fill_disk_at_epoch(4):
        assert "No space left" in dtd(*build_budget_arguments("run", "--steps", 13)).err
    outcome = dtd(*build_budget_arguments("run", "--steps", 13, "--resume"))
    assert "Resuming after epoch 3" in outcome.err
    expected = read_checkpoint("complete/best.pth")
    assert expected["meta"]["elapsed"]["steps"] == 13
    assert "AP50" in expected["meta"]["val"]
    torch.testing.assert_close(
        read_checkpoint("run/best.pth")["state_dict"], expected["state_dict"]
    )


def test_budget_more_steps_extend_finished_run_and_every_epoch_is_logged(dtd):
    assert dtd(*build_budget_arguments("run", "--steps", 2)).status == 0
    assert dtd(*build_budget_arguments("run", "--steps", 4, "--resume")).status == 0
    paths = sorted(Path("run").glob("*/vis_data/scalars.json"))
    records = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    assert [record["step"] for record in records if "loss" in record] == [1, 2, 3, 4]


def test_budget_minutes_follow_the_clock(dtd, monkeypatch):
    monkeypatch.setitem(CLOCKS, "minutes", itertools.count(0, 7.5).__next__)
    assert dtd(*build_budget_arguments("run", "--minutes", 1)).status == 0
    last = read_checkpoint("run/last.pth")
    assert last["meta"]["iter"] == 8
    assert last["meta"]["elapsed"]["minutes"] == 1
    group = last["optimizer"]["param_groups"][0]
    # The last iteration began at 7/8 of the budget, and the batch is 1/8 of the base batch.
    assert group["lr"] / group["initial_lr"] == pytest.approx(0.038, abs=0.001)
    assert group["initial_lr"] == pytest.approx(8e-3 / 8**0.5)


@pytest.mark.parametrize(
    ("iteration", "progress", "expected"),
    [(0, 0, 0.05), (50, 0, 0.525), (5, 0.05, 0.525 * math.cos(math.pi / 40) ** 2), (9, 0.5, 0.5)],
)
def test_budget_cosine_lr_progress_gives_warmup_times_decay(iteration, progress, expected):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    BudgetCosineLR(optimizer).set_progress(iteration, progress)
    assert optimizer.param_groups[0]["lr"] == pytest.approx(expected)
