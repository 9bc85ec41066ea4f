"""Refusing an option that nothing reads, and a config that a checkpoint could not store."""

import inspect
from difflib import get_close_matches
from typing import Any

from mmdet import registry
from mmengine.config import Config
from mmengine.registry import FUNCTIONS, Registry
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from dtd_yolo.checkpoint.stored_config import parse_stored_config
from dtd_yolo.config.sections import builds_subclass, find_registered, iter_key_paths
from dtd_yolo.data.options import DataOptions
from dtd_yolo.models import DTDHead
from dtd_yolo.utils.errors import UserError

DTD_KEYS = {
    "class_retention",
    "console_log_level",
    "custom_imports",
    "data_options",
    "data_root",
    "device",
    "drop_classes",
    "fine_tuning",
    "runner_type",
    "tta_model",
    "tta_pipeline",
}
# MMEngine's Runner reads these from the config, though its constructor does not name them.
RUNNER_KEYS = {
    "activation_checkpointing",
    "compile",
    "efficient_conv_bn_eval",
    "find_unused_parameters",
    "model_wrapper_cfg",
    "sync_bn",
}
LOADER_KEYS = {"num_batch_per_epoch", "disable_subprocess_warning"}
# The builders consume these before they call a constructor.
BUILDER_KEYS = {"type", "_scope_", "priority", "convert_to_iter_based", "requires_grad"}
OPTIM_WRAPPER_KEYS = {"paramwise_cfg", "constructor"}
MMENGINE_HOOK_KEYS = (
    "runtime_info",
    "timer",
    "sampler_seed",
    "logger",
    "param_scheduler",
    "checkpoint",
)
REGISTRIES = [FUNCTIONS, *(item for item in vars(registry).values() if isinstance(item, Registry))]


def _get_parameter_names(target: Any) -> set[str]:
    """Return the named parameters of a function, or of a class and the bases it forwards to."""
    names: set[str] = set()
    bases: Any = getattr(target, "__mro__", ())
    for function in [base.__init__ for base in bases] or [target]:
        kinds = {name: value.kind for name, value in inspect.signature(function).parameters.items()}
        variadic_kinds = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
        names |= {name for name, kind in kinds.items() if kind not in variadic_kinds}
        if inspect.Parameter.VAR_KEYWORD not in kinds.values():
            break
    return names - {"self"}


def _get_typed_section_keys(path: list[str], type_name: str) -> set[str]:
    targets = [target for item in REGISTRIES if (target := find_registered(type_name, item))]
    if not targets:
        raise UserError(f"--cfg-options: {'.'.join(path)} has the unknown type {type_name!r}")
    keys = BUILDER_KEYS.union(*map(_get_parameter_names, targets))
    return keys | OPTIM_WRAPPER_KEYS if path == ["optim_wrapper"] else keys


def _get_readable_keys(cfg: Config, path: list[str], section: dict, original: Any) -> set[str]:
    """Return the keys that are read from `section`, which was `original` before the options."""
    if not path:
        return _get_parameter_names(Runner) | DTD_KEYS | RUNNER_KEYS
    if path[-1] == "nms":  # Its type is an op's name, and the op checks its arguments.
        return set(section)
    if isinstance(section.get("type"), str):
        return _get_typed_section_keys(path, section["type"])
    if len(path) == 1 and path[0].endswith("_dataloader"):
        return _get_parameter_names(DataLoader) | LOADER_KEYS
    if path == ["default_hooks"]:
        return {
            key
            for key, hook in section.items()
            if "type" in (hook or ()) or (hook is None and key in (original or ()))
        } | set(MMENGINE_HOOK_KEYS)
    if reader := {"randomness": Runner.set_randomness, "data_options": DataOptions}.get(path[-1]):
        return _get_parameter_names(reader)
    if path[0] == "model" and builds_subclass(cfg.model.get("bbox_head"), registry.MODELS, DTDHead):
        return set(section)  # The heads check their `train_cfg` and `test_cfg`.
    if path[-1] in ("custom_keys", "paramwise_cfg") or "custom_keys" in path:
        return set(section)
    # An untyped section has no schema: accept the keys that it had, or any if it is new.
    return set(original if isinstance(original, dict) else section)


def _suggest_key(original: dict, parts: list[str], depth: int, readable_keys: set[str]) -> str:
    """Return the valid key that is nearest to `parts`, whose part at `depth` is not read."""

    def replace_part(name: str) -> str:
        return ".".join([*parts[:depth], name, *parts[depth + 1 :]])

    if similar_names := get_close_matches(parts[depth], readable_keys, 1, 0.7):
        return replace_part(similar_names[0])
    key = ".".join(parts)
    existing_keys = [name for name, _ in iter_key_paths(original) if name != key]
    if same_suffix := [name for name in existing_keys if name.endswith(f".{key}")]:
        return min(same_suffix, key=len)
    return get_close_matches(key, existing_keys, 1, 0)[0]


def check_option_key(cfg: Config, original: dict, key: str) -> None:
    """Raise a `UserError` if nothing reads `key`, which turned `original` into `cfg`."""
    parts = key.split(".")
    section: Any = cfg.to_dict()
    original_section: Any = original
    for depth, part in enumerate(parts):
        if isinstance(section, list | tuple):
            section = section[int(part)]
            is_listed = isinstance(original_section, list | tuple)
            original_section = original_section[int(part)] if is_listed else None
            continue
        if not isinstance(section, dict):  # A later option replaced the whole section.
            return
        readable_keys = _get_readable_keys(cfg, parts[:depth], section, original_section)
        if part not in readable_keys:
            suggestion = _suggest_key(original, parts, depth, readable_keys)
            raise UserError(f"--cfg-options: nothing reads {key}; the nearest key is {suggestion}")
        section = section[part]
        is_mapping = isinstance(original_section, dict)
        original_section = original_section.get(part) if is_mapping else None


def check_storable(cfg: Config) -> None:
    """Raise a `UserError` if the loaders would refuse a checkpoint that stores `cfg`."""
    for key, value in cfg.to_dict().items():
        try:
            parse_stored_config(Config({key: value}, format_python_code=False).pretty_text)
        except ValueError as error:
            raise UserError(
                f"a checkpoint cannot store the config's {key}: {error}. Use numbers, strings,"
                " lists and dicts, and register a class in a module of custom_imports"
            ) from None
