import shutil
from pathlib import Path

import pytest

from dtd_yolo import UserError
from dtd_yolo.config.budget import Budget
from dtd_yolo.config.loading import load_config
from dtd_yolo.utils.resources import CONFIG_DIRECTORY
from tests.helpers import write_file

RETINANET = '_base_ = "mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"'


@pytest.mark.parametrize(
    ("option", "suggestion"),
    [
        ("train_cfg.max_epoch=3", "train_cfg.max_epochs"),
        ("max_epochs=3", "train_cfg.max_epochs"),
        ("optimizer.lr=1", "optim_wrapper.optimizer.lr"),
        ("model.neck.kernel_size=3", "model.neck.kernel_sizes"),
        ("randomness.sead=1", "randomness.seed"),
        ("default_hooks.minning=None", "default_hooks.mining"),
    ],
)
def test_load_config_unread_option_names_nearest_key(option, suggestion):
    with pytest.raises(UserError, match=f"the nearest key is {suggestion}$"):
        load_config("dtd-fast", [option])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("randomness.diff_rank_seed", True),
        ("optim_wrapper.clip_grad.max_norm", 10),
        ("default_hooks.loss_check", None),
        ("default_hooks.checkpoint.key_indicator", "recall"),
        ("model.test_cfg.nms.iou_threshold", 0.5),
        ("optim_wrapper.paramwise_cfg.custom_keys.neck.lr_mult", 0.5),
        ("param_scheduler.0.end", 7),
    ],
)
def test_load_config_valid_option_is_applied(key, value):
    section = load_config("dtd-fast", [f"{key}={value}"])
    for part in key.split("."):
        section = section[int(part) if part.isdecimal() else part]
    assert section == value


def test_load_config_option_overrides_fine_tuning_section():
    option = "optim_wrapper.paramwise_cfg.custom_keys.look_head.lr_mult=0.2"
    cfg = load_config("dtd-fast", [option], fine_tuning=True)
    assert cfg.optim_wrapper.paramwise_cfg.custom_keys.look_head == {"lr_mult": 0.2, "muon": False}


def test_load_config_flag_and_option_for_one_key_are_refused():
    with pytest.raises(UserError, match=r"data_options.split_seed is set both"):
        load_config("dtd-fast", ["data_options.split_seed=1"], {"data_options": {"split_seed": 2}})


def test_load_config_epoch_option_with_budget_is_refused():
    with pytest.raises(UserError, match=r"nothing reads train_cfg.max_epochs"):
        load_config("dtd-fast", ["train_cfg.max_epochs=3"], budget=Budget("steps", 5))


def test_load_config_scheduler_option_with_budget_is_applied():
    cfg = load_config("dtd-fast", ["param_scheduler.0.warmup_iters=3"], budget=Budget("steps", 5))
    assert cfg.param_scheduler == [{"type": "BudgetCosineLR", "warmup_iters": 3}]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, ("CocoDataset", "CocoMetric")), ({"data_root": "a"}, ("FrameDataset", "DroneMetric"))],
)
def test_load_config_plain_config_has_datasets_replaced_only_with_data(settings, expected):
    cfg = load_config(str(write_file(Path("plain.py"), RETINANET)), settings=settings)
    assert (cfg.val_dataloader.dataset.type, cfg.val_evaluator.type) == expected


@pytest.mark.parametrize(("name", "expected"), [("faster-rcnn", True), ("dtd-fast", False)])
def test_load_config_freeze_norm_is_as_documented(name, expected):
    assert bool(load_config(name).default_hooks.freeze_norm) == expected


def test_config_command_files_hold_no_local_path_and_load_after_a_move(dtd):
    assert dtd("config", "shared/first.py", "--base", "dtd-yolov4-tiny").status == 0
    assert dtd("config", "shared/nested/second.py", "--base", "shared/first.py").status == 0
    shutil.move("shared", "moved")
    assert str(CONFIG_DIRECTORY) not in Path("moved/first.py").read_text()
    assert load_config("moved/nested/second.py").model == load_config("dtd-yolov4-tiny").model
