import pytest

from dtd_yolo.config.loading import load_config
from dtd_yolo.config.run_settings import find_difference, get_run_settings


def compare_with_default(option):
    old, new = (
        get_run_settings(load_config("dtd-fast", ["data_root=/old/campus", *options]))
        for options in ([], [option])
    )
    return find_difference(old, new)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("train_dataloader.batch_size", "8"),
        ("train_dataloader.batch_sampler.steps", "7"),
        ("data_options.rename", "[(uav,drone)]"),
        ("data_options.ignore", "[bird]"),
        ("data_options.loose", "[/old/campus]"),
        ("data_root", "/old/other"),
        ("default_hooks.mining.interval", "9"),
        ("param_scheduler.0.end", "5"),
        ("randomness.seed", "1"),
    ],
)
def test_find_difference_changed_setting_is_named(key, value):
    assert compare_with_default(f"{key}={value}").startswith(f"{key} was")


@pytest.mark.parametrize(
    "option",
    [
        "data_root=/moved/campus",
        "train_dataloader.num_workers=3",
        "default_hooks.logger.interval=1",
        "default_hooks.progress=None",
        "model.test_cfg.max_per_img=5",
        "device=cpu",
    ],
)
def test_find_difference_setting_without_effect_on_weights_is_ignored(option):
    assert compare_with_default(option) is None
