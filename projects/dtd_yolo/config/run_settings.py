"""The settings that define a run: two configs with equal ones train the same model."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from mmdet.engine import DetVisualizationHook
from mmdet.registry import HOOKS
from mmengine.config import Config
from mmengine.hooks import CheckpointHook, IterTimerHook, LoggerHook, ProfilerHook, RuntimeInfoHook

from dtd_yolo.config.sections import get_registered_class
from dtd_yolo.data.history import to_directory_list
from dtd_yolo.models.model_config import normalize_model_config

RUN_KEYS = (
    "data_root",
    "data_options",
    "model",
    "load_from",
    "drop_classes",
    "class_retention",
    "randomness",
    "train_cfg",
    "optim_wrapper",
    "param_scheduler",
    "auto_scale_lr",
    "train_dataloader",
    "val_dataloader",
    "val_evaluator",
    "test_dataloader",
    "default_hooks",
    "custom_hooks",
)
# At any depth, these depend on the machine or follow from other settings.
OMITTED_KEYS = frozenset(
    {
        "_scope_",
        "collate_fn",
        "exclude_paths",
        "model_classes",
        "num_workers",
        "persistent_workers",
        "pin_memory",
        "prefetch_factor",
        "preload",
    }
)
# Data may be moved, so only the names of these directories count.
DIRECTORY_KEYS = ("data_root", "loose")
# Any other hook is left out by setting `affects_training = False` on its class.
OBSERVER_HOOKS = (
    CheckpointHook,
    DetVisualizationHook,
    IterTimerHook,
    LoggerHook,
    ProfilerHook,
    RuntimeInfoHook,
)


def _is_observer_hook(hook: Any) -> bool:
    if (hook_class := get_registered_class(hook, HOOKS)) is None:
        return False
    affects_training = getattr(hook_class, "affects_training", True)
    return issubclass(hook_class, OBSERVER_HOOKS) or not affects_training


def _normalize_value(value: Any) -> Any:
    """Return plain data with sorted keys, lists for tuples, and no None or empty values."""
    if isinstance(value, list | tuple):
        return [_normalize_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    section = {}
    for key in sorted(value.keys() - OMITTED_KEYS, key=str):
        item = _normalize_value(value[key])
        if key in DIRECTORY_KEYS and isinstance(item, str | Path | list):
            item = [Path(directory).name for directory in to_directory_list(item)]
        if key == "type" and isinstance(item, str):
            item = item.removeprefix("mmdet.")
        if item not in (None, [], {}):
            section[key] = item
    return section


def get_run_settings(cfg: Config | dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a resolved or unresolved config that define its run."""
    config = cfg.to_dict() if isinstance(cfg, Config) else dict(cfg)
    config["model"] = normalize_model_config(config.get("model") or {})
    default_hooks = (config.get("default_hooks") or {}).items()
    config["default_hooks"] = {
        name: hook for name, hook in default_hooks if not _is_observer_hook(hook)
    }
    custom_hooks = config.get("custom_hooks") or ()
    config["custom_hooks"] = [hook for hook in custom_hooks if not _is_observer_hook(hook)]
    settings = _normalize_value({key: config.get(key) for key in RUN_KEYS})
    return {key: settings[key] for key in RUN_KEYS if key in settings}


def _iter_differences(old: Any, new: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    are_aligned = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    if are_aligned and any(isinstance(item, dict) for item in old):
        old = dict(enumerate(old))
        new = dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _iter_differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new and repr(old) != repr(new):  # NaN differs from itself.
        yield path, old, new


def find_difference(
    old: dict[str, Any], new: dict[str, Any], ignored_keys: Collection[str] = ()
) -> str | None:
    """Describe the first difference between two results of `get_run_settings`, if any.

    Args:
        ignored_keys: dotted keys that may differ, with everything under them.
    """
    for key, old_value, new_value in _iter_differences(old, new, ""):
        if not any(f"{key}.".startswith(f"{ignored}.") for ignored in ignored_keys):
            return f"{key} was {old_value!r}, and is now {new_value!r}"
    return None
