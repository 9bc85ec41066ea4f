import math
from pathlib import Path

import pytest
import torch

from dtd_yolo.checkpoint.metadata import read_checkpoint_config
from dtd_yolo.checkpoint.migration import FORMAT_VERSION
from dtd_yolo.data.anchors import DEFAULT_ANCHORS, write_anchor_file
from dtd_yolo.utils.resources import find_config
from tests.data import writers
from tests.engine.tiny_runs import (
    STORED_DIRECTORY,
    TINY_DATA,
    TINY_MODEL_OPTIONS,
    build_tiny_arguments,
    read_checkpoint,
)
from tests.helpers import read_directory_files, write_file


def test_train_command_short_run_learns_and_stores_its_metadata(synthetic_dataset, dtd):
    options = [
        "train_dataloader.batch_size=16",
        "train_dataloader.batch_sampler.steps=35",
        "param_scheduler.0.end=10",
        "val_dataloader.dataset.max_frames=6",
    ]
    outcome = dtd(*build_tiny_arguments("run", *options, data=synthetic_dataset, epochs=3))
    assert outcome.out == "run/best.pth\n"
    best = read_checkpoint("run/best.pth")
    assert best.keys() == {"meta", "state_dict"}
    assert best["meta"]["format_version"] == FORMAT_VERSION
    assert best["meta"]["dataset_meta"]["classes"] == ("drone",)
    assert best["meta"]["score_thr"] == best["meta"]["val"]["score_thr"]
    assert best["meta"]["val"]["AP50"] > 0.5
    assert len(read_checkpoint("run/last.pth")["hard_negatives"]["scores"])


def test_train_command_infinite_norm_type_takes_effect_and_checkpoint_opens(dtd):
    options = ["optim_wrapper.clip_grad.max_norm=10", "optim_wrapper.clip_grad.norm_type=inf"]
    assert dtd(*build_tiny_arguments("run", *options)).status == 0
    assert "train/grad_norm" in read_checkpoint("run/last.pth")["message_hub"]["log_scalars"]
    config = read_checkpoint_config(Path("run/best.pth"))
    assert config["optim_wrapper"]["clip_grad"]["norm_type"] == math.inf
    assert dtd("test", "run/best.pth").status == 0


def test_train_command_used_work_dir_is_refused_and_unchanged(trained_checkpoint, dtd):
    files = read_directory_files(trained_checkpoint.parent)
    assert "already holds a run" in dtd(*build_tiny_arguments(trained_checkpoint.parent)).err
    assert read_directory_files(trained_checkpoint.parent) == files


def test_train_command_fine_tune_keeps_matching_class_and_merges_its_section(tmp_path, dtd):
    writers.write_dut_anti_uav(tmp_path, writers.SMALL_SET)
    flags = ["optim_wrapper.optimizer.lr=0", "--fine-tune", STORED_DIRECTORY / "last.pth"]
    assert dtd(*build_tiny_arguments("run", *flags, data=tmp_path)).status == 0
    assert read_checkpoint("run/best.pth")["meta"]["dataset_meta"]["classes"] == ("bird", "drone")
    optim_wrapper = read_checkpoint_config(Path("run/best.pth"))["optim_wrapper"]
    assert optim_wrapper["paramwise_cfg"]["custom_keys"]["look_head"]["muon"] is False
    old, new = (
        read_checkpoint(path)["state_dict"]["look_head.outputs.0.weight"]
        for path in (STORED_DIRECTORY / "last.pth", "run/best.pth")
    )
    assert torch.equal(new[[0, 1, 2, 3, 4, 6]], old)


def test_train_command_fine_tune_uses_anchor_file_and_then_needs_no_file(dtd):
    generator = "model.bbox_head.anchor_generator"
    options = [f"{generator}.num_base_priors=2", "train_dataloader.batch_sampler.steps=1"]
    assert dtd(*build_tiny_arguments("parent", *options, config="g_shuffle-head")).status == 0
    write_anchor_file(anchor_file := Path("anchors.json"), DEFAULT_ANCHORS)
    options += [f"{generator}.anchor_file={anchor_file}", "--fine-tune", "parent/best.pth"]
    assert dtd(*build_tiny_arguments("run", *options, config="g_shuffle-head")).status == 0
    anchor_file.unlink()
    anchors = read_checkpoint("run/best.pth")["state_dict"]["bbox_head.anchors"]
    assert anchors.flatten(0, 1).tolist() == DEFAULT_ANCHORS.tolist()
    assert dtd("test", "run/best.pth").status == 0


def test_train_command_paper_recipe_is_tested_on_its_own_split(dtd):
    options = [
        "train_cfg.max_epochs=1",
        "model.data_preprocessor.input_size=(128,96)",
        "train_dataloader.num_workers=1",
    ]
    arguments = ["--data", TINY_DATA, "--work-dir", "run", "--cfg-options", *options]
    assert dtd("train", "drone-vs-bird_416x234", *arguments).status == 0
    assert dtd("test", "run/best.pth", "--json").records[0]["images"] == round(0.3 * 12)


@pytest.mark.parametrize(
    ("hook_settings", "expected"),
    [
        ("", "epoch_2.pth"),
        ("save_best='drone/AP50', rule='greater'", "best_drone_AP50_epoch_2.pth"),
    ],
)
def test_train_command_mmengine_checkpoint_hook_resumes_and_prints_existing_file(
    hook_settings, expected, dtd
):
    config = write_file(
        Path("mine.py"),
        f"_base_ = [{str(find_config('dtd-fast'))!r}]\n"
        f"hook = dict(type='CheckpointHook', interval=1, {hook_settings})\n"
        "default_hooks = dict(checkpoint=hook)",
    )
    options = [*TINY_MODEL_OPTIONS, "train_cfg.val_begin=2"]
    assert dtd(*build_tiny_arguments("run", *options, config=config)).status == 0
    outcome = dtd(*build_tiny_arguments("run", *options, "--resume", config=config, epochs=2))
    assert "Resuming after epoch 1" in outcome.err
    assert Path(outcome.out.strip()).samefile(Path("run", expected))
    assert dtd("test", outcome.out.strip(), "--json").records[0]["trained_on_checked"] is True


def test_train_command_other_runner_type_is_refused(dtd):
    assert "runner_type must be" in dtd(*build_tiny_arguments("run", "runner_type=Runner")).err
