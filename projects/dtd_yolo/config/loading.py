"""Reading a config, and applying a command's flags and options to it."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config, DictAction

from dtd_yolo.config.adaptation import add_runtime, replace_datasets
from dtd_yolo.config.budget import Budget, apply_budget
from dtd_yolo.config.data_settings import reset_resolved_settings
from dtd_yolo.config.sections import find_datasets, find_frame_datasets
from dtd_yolo.config.validation import check_option_key
from dtd_yolo.datasets.crop_dataset import CropDataset, check_moved_keys
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.resources import find_config


def read_config(name: str) -> Config:
    """Read a file or a packaged config. A plain MMDetection config gets our runtime."""
    path = find_config(name)
    try:
        cfg = Config.fromfile(path)
    except Exception as error:  # A config is a program, and can raise anything.
        raise UserError(f"{path}: cannot be read as a config: {error}") from None
    if "model" not in cfg:
        raise UserError(f"{path}: this config has no model")
    if cfg.get("runner_type") is None:
        add_runtime(cfg)
    return cfg


def parse_options(options: Sequence[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` strings, as MMDetection's `--cfg-options` does."""
    values = {}
    for option in options:
        key, separator, text = option.partition("=")
        is_balanced = text.count("(") == text.count(")") and text.count("[") == text.count("]")
        if not separator or not is_balanced:
            raise UserError(f"--cfg-options takes KEY=VALUE with balanced brackets, not {option!r}")
        values[key] = DictAction._parse_iterable(text)
    return values


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            values |= _flatten_settings(value, f"{prefix}{key}.")
        elif value is not None:
            values[prefix + key] = value
    return values


def _apply_options(cfg: Config, options: dict[str, Any]) -> None:
    original = cfg.to_dict()
    try:
        cfg.merge_from_dict(options)
    except (KeyError, TypeError) as error:
        raise UserError(f"--cfg-options: {error}") from None
    for dataset in find_datasets(cfg, base=CropDataset):
        check_moved_keys(dataset)
    for key in options:
        check_option_key(cfg, original, key)


def override_config(
    cfg: Config,
    options: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    *,
    budget: Budget | None = None,
    amp: bool = False,
    fine_tuning: bool = False,
) -> None:
    """Apply a command's arguments to `cfg`, once each, with `options` last.

    Args:
        options: `KEY=VALUE` strings. A key that nothing reads, or that a flag sets, is refused.
        settings: the values of flags, by dotted key or nested. None values are skipped.
            `data_root` replaces the datasets of a config that has no `FrameDataset`.
        amp: train in bfloat16.
        fine_tuning: merge in the config's `fine_tuning` section.
    """
    option_values = parse_options(options)
    flag_values = _flatten_settings(settings or {})
    if amp:
        flag_values["optim_wrapper.type"] = "Bfloat16OptimWrapper"
    for key in sorted(flag_values.keys() & option_values.keys()):
        if flag_values[key] != option_values[key]:
            raise UserError(f"{key} is set both by a flag and by --cfg-options; give only one")
    if amp or budget:
        check_training_sections(cfg)
    reset_resolved_settings(cfg)
    if "data_root" in flag_values | option_values and not find_frame_datasets(cfg):
        replace_datasets(cfg)
    if fine_tuning:
        cfg.merge_from_dict(cfg.get("fine_tuning") or {})
    if budget:
        apply_budget(cfg, budget)
    cfg.merge_from_dict(flag_values)
    _apply_options(cfg, option_values)


def check_training_sections(cfg: Config) -> None:
    for key in ("train_dataloader", "optim_wrapper"):
        if not cfg.get(key):
            raise UserError(f"{cfg.filename}: this config has no {key}, which training needs")


def load_config(
    name: str,
    options: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    *,
    budget: Budget | None = None,
    amp: bool = False,
    fine_tuning: bool = False,
) -> Config:
    """Read a file or a packaged config, and apply the arguments of `override_config`."""
    cfg = read_config(name)
    override_config(cfg, options, settings, budget=budget, amp=amp, fine_tuning=fine_tuning)
    return cfg
