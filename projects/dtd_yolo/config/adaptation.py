"""Giving a plain MMDetection config this package's runtime and, on request, its datasets."""

from mmengine.config import Config

from dtd_yolo.config.model_settings import find_class_counts
from dtd_yolo.config.sections import MODES, fill_unset, find_datasets
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.resources import CONFIG_DIRECTORY

# These replace MMEngine's hooks of the same key. Any other hook of the config stays.
REPLACED_HOOKS = ("checkpoint", "visualization")


def read_base_config(name: str) -> Config:
    return Config.fromfile(CONFIG_DIRECTORY / "_base_" / f"{name}.py")


def add_runtime(cfg: Config) -> None:
    """Fill in `_base_/runtime.py`, and replace the checkpoint and visualization hooks."""
    runtime = read_base_config("runtime")
    hooks = cfg.get("default_hooks") or {}
    kept_hooks = {name: hook for name, hook in hooks.items() if name not in REPLACED_HOOKS}
    cfg.default_hooks = {**runtime.default_hooks, **kept_hooks}
    custom_imports = cfg.get("custom_imports") or {}
    modules = custom_imports.get("imports") or []
    modules = [modules] if isinstance(modules, str) else modules
    cfg.custom_imports = {**custom_imports, "imports": [*runtime.custom_imports.imports, *modules]}
    cfg.runner_type = runtime.runner_type
    fill_unset(cfg, **runtime)


def replace_datasets(cfg: Config) -> None:
    """Replace the datasets by `FrameDataset`, and the evaluators by `DroneMetric`.

    Pipelines stay, and so do wrappers such as `MultiImageMixDataset`. The class counts, which
    described the replaced datasets, are unset.
    """
    base = read_base_config("data")
    for mode in MODES:
        if not cfg.get(f"{mode}_dataloader"):
            cfg[f"{mode}_dataloader"] = base.get(f"{mode}_dataloader")
            continue
        datasets = find_datasets(cfg, mode)
        if len(datasets) != 1:
            raise UserError(
                f"--data replaces one dataset in {mode}_dataloader, which has {len(datasets)};"
                " to join data sets, repeat --data"
            )
        pipeline = datasets[0].get("pipeline", [])
        datasets[0].clear()
        datasets[0].update(
            type="FrameDataset", split=mode, pipeline=pipeline, test_mode=mode != "train"
        )
    for section in find_class_counts(cfg).values():
        section["num_classes"] = None
    cfg.data_root = None
    cfg.data_options = {**base.data_options, **(cfg.get("data_options") or {})}
    cfg.val_evaluator = base.val_evaluator
    cfg.test_evaluator = base.test_evaluator
    fill_unset(cfg, val_cfg=base.val_cfg, test_cfg=base.test_cfg)
