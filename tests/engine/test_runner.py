"""`DTDRunner` keeps the contracts of MMEngine's Runner."""

import json
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.evaluator import BaseMetric
from mmengine.registry import METRICS

from dtd_yolo import UserError
from dtd_yolo.training import DTDRunner
from tests.data import writers
from tests.engine.tiny_runs import (
    STORED_DIRECTORY,
    build_tiny_runner,
    load_tiny_config,
    read_checkpoint,
)
from tests.helpers import read_directory_files

TRAINED_CHECKPOINT = str(STORED_DIRECTORY / "last.pth")


@METRICS.register_module(force=True)
class ScriptedMetric(BaseMetric):
    """Returns the next of `values` at each evaluation."""

    default_prefix = "scripted"

    def __init__(self, values):
        super().__init__()
        self.values = iter(values)

    def process(self, data_batch, data_samples):
        self.results.append(0)

    def compute_metrics(self, results):
        return {"value": next(self.values)}


@pytest.mark.parametrize("has_training_sections", [True, False])
def test_runner_val_gives_stored_metrics_and_saves_nothing(has_training_sections):
    cfg = load_tiny_config(load_from=TRAINED_CHECKPOINT)
    if not has_training_sections:
        cfg.update(train_cfg=None, train_dataloader=None, optim_wrapper=None, param_scheduler=None)
    metrics = DTDRunner.from_cfg(cfg).val()
    history = read_checkpoint(TRAINED_CHECKPOINT)["message_hub"]["log_scalars"]
    for name in ("drone/AP50", "drone/score_thr"):
        assert metrics[name] == pytest.approx(history[f"val/{name}"].current(), abs=0.005)
    assert not list(Path("run").glob("*.pth"))


def test_runner_val_and_test_after_training_leave_checkpoints_unchanged():
    runner = build_tiny_runner()
    runner.train()
    expected = Path("run/best.pth").read_bytes()
    assert "drone/AP50" in runner.val()
    assert "drone/AP50" in runner.test()
    assert Path("run/best.pth").read_bytes() == expected


def test_runner_val_then_train_with_load_from_fine_tunes_for_the_data_classes(tmp_path):
    writers.write_dut_anti_uav(tmp_path, writers.SMALL_SET)
    option = "optim_wrapper.optimizer.lr=0"
    runner = build_tiny_runner(option, data=tmp_path, load_from=TRAINED_CHECKPOINT)
    assert "drone/AP50" in runner.val()
    assert runner.resolution.class_plan.classes == ("drone",)
    runner.train()
    old = read_checkpoint(TRAINED_CHECKPOINT)["state_dict"]["look_head.outputs.0.weight"]
    best = read_checkpoint("run/best.pth")
    assert best["meta"]["dataset_meta"]["classes"] == ("bird", "drone")
    assert torch.equal(best["state_dict"]["look_head.outputs.0.weight"][[0, 1, 2, 3, 4, 6]], old)


def test_runner_dump_config_keeps_the_file_of_another_run():
    build_tiny_runner()
    expected = Path("run/resolved_config.py").read_bytes()
    runner = build_tiny_runner(epochs=7)
    assert Path("run/resolved_config.py").read_bytes() == expected
    dumped = Config.fromfile(Path(runner.log_dir, "resolved_config.py"))
    assert dumped.train_cfg.max_epochs == 7


def test_runner_used_work_dir_is_refused_and_unchanged(trained_checkpoint):
    files = read_directory_files(trained_checkpoint.parent)
    with pytest.raises(UserError, match="already holds a run"):
        build_tiny_runner(work_dir=str(trained_checkpoint.parent)).train()
    assert read_directory_files(trained_checkpoint.parent).items() >= files.items()


@pytest.mark.parametrize(
    ("with_drone_metric", "hook_settings", "expected_epoch"),
    [(False, {}, 2), (True, {"key_indicator": "scripted/value", "rule": "less"}, 1)],
)
def test_checkpoint_hook_other_metric_selects_best(
    with_drone_metric, hook_settings, expected_epoch
):
    cfg = load_tiny_config("train_cfg.val_interval=1", "default_hooks.mining=None", epochs=3)
    scripted = {"type": "ScriptedMetric", "values": [0.1, 0.9, 0.5]}
    cfg.val_evaluator = [{"type": "DroneMetric"}, scripted] if with_drone_metric else scripted
    cfg.default_hooks.checkpoint.update(hook_settings, compare_from=0)
    DTDRunner.from_cfg(cfg).train()
    assert read_checkpoint("run/best.pth")["meta"]["epoch"] == expected_epoch


def test_checkpoint_hook_unknown_key_indicator_lists_metrics():
    with pytest.raises(UserError, match=r"validation gives .*drone/AP50"):
        build_tiny_runner("default_hooks.checkpoint.key_indicator=mAP").train()


def test_runner_short_run_logs_losses_and_prefixed_metrics_as_json():
    runner = build_tiny_runner()
    runner.train()
    lines = Path(runner.log_dir, "vis_data/scalars.json").read_text().splitlines()
    train_record, val_record = map(json.loads, lines)
    assert train_record.keys() >= {"loss", "epoch", "step"}
    assert "drone/AP50" in val_record
    assert list(Path(runner.log_dir).rglob("events.out.tfevents*"))


def test_freeze_norm_hook_last_quarter_updates_no_statistics():
    cfg = load_tiny_config("train_dataloader.batch_sampler.steps=4", epochs=2)
    cfg.default_hooks.freeze_norm = {"type": "FreezeNormHook", "min_iters": 0}
    state = DTDRunner.from_cfg(cfg).train().backbone.state_dict()
    assert {int(value) for key, value in state.items() if "batches_tracked" in key} == {6}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["optim_wrapper.optimizer.lr=1e30", "train_dataloader.batch_sampler.steps=20"],
            "diverged",
        ),
        (
            [
                "train_dataloader.dataset.pipeline.0.min_visible_ratio=2",
                "train_dataloader.batch_sampler.pastes=0",
            ],
            "no box was assigned",
        ),
    ],
)
def test_loss_check_hook_run_that_cannot_learn_stops(options, message):
    with pytest.raises(UserError, match=message):
        build_tiny_runner(*options).train()
    assert not list(Path("run").glob("*.pth"))
