"""Training a detector."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from dtd_yolo.checkpoint.work_dir import (
    BEST_CHECKPOINT,
    check_no_checkpoint,
    find_latest_checkpoint,
    get_default_work_dir,
)
from dtd_yolo.config.budget import Budget
from dtd_yolo.config.loading import check_training_sections, load_config
from dtd_yolo.config.resolution import copy_config
from dtd_yolo.config.sections import fill_unset
from dtd_yolo.data.dataset_parsing import parse_dataset
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.structures import normalize_class_name
from dtd_yolo.engine.runner import get_runner_class
from dtd_yolo.training import DTDRunner
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console


def _drop_ignored_checkpoint_classes(cfg: Config) -> None:
    """Move the ignored classes that the data lacks to `drop_classes`: they are the checkpoint's."""
    ignored_names = cfg.data_options["ignore"]
    options = DataOptions(**{**cfg.data_options, "ignore": ()})
    data_names = [*parse_dataset(cfg.data_root, options).classes.names]
    data_names += [old_name for old_name, _ in options.rename]
    data_keys = set(map(normalize_class_name, data_names))
    absent_names = [name for name in ignored_names if normalize_class_name(name) not in data_keys]
    cfg.data_options["ignore"] = [name for name in ignored_names if name not in absent_names]
    if cfg.get("drop_classes") is not True:
        cfg.drop_classes = [*(cfg.get("drop_classes") or ()), *absent_names]


def load_training_config(
    name: str,
    options: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    *,
    budget: Budget | None = None,
    amp: bool = False,
    fine_tune: str | Path | None = None,
) -> Config:
    """Load a config for `train_detector`, with the arguments of `load_config`.

    Args:
        fine_tune: a checkpoint to start from, with the config's `fine_tuning` section merged in.
    """
    settings = {**(settings or {}), "load_from": fine_tune and str(fine_tune)}
    cfg = load_config(name, options, settings, budget=budget, amp=amp, fine_tuning=bool(fine_tune))
    if settings.get("drop_classes") and not cfg.get("load_from"):
        raise UserError("--drop-classes needs --fine-tune")
    if cfg.get("load_from") and (cfg.get("data_options") or {}).get("ignore"):
        _drop_ignored_checkpoint_classes(cfg)
    return cfg


def _apply_resume(cfg: Config, resume: bool | str) -> None:
    """Set `work_dir`, and translate `resume` into MMEngine's `resume` and `load_from`."""
    if cfg.get("resume") and not resume:
        resume = str(cfg.load_from) if cfg.get("load_from") else True
    name = Path(cfg.filename or "run").stem
    work_dir = Path(cfg.get("work_dir") or get_default_work_dir(name, resume))
    cfg.work_dir = str(work_dir)
    if isinstance(resume, str):
        cfg.update(resume=True, load_from=resume)
    elif not resume:
        check_no_checkpoint(work_dir)
    elif cfg.get("load_from") and not find_latest_checkpoint(work_dir):
        cfg.resume = False
    else:
        cfg.update(resume=True, load_from=None)


def _find_final_checkpoint(runner: DTDRunner) -> Path | None:
    """Return `best.pth`, or the best or else the last file of MMEngine's `CheckpointHook`."""
    recorded_paths = [runner.message_hub.get_info(key) for key in ("best_ckpt", "last_ckpt")]
    paths = [Path(runner.cfg.work_dir, BEST_CHECKPOINT), *map(Path, filter(None, recorded_paths))]
    return next((path for path in paths if path.exists()), None)


def build_training_runner(cfg: Config, resume: bool | str = False) -> DTDRunner:
    """Build the runner that `train_detector` trains with."""
    check_training_sections(cfg)
    cfg = copy_config(cfg)
    _apply_resume(cfg, resume)
    fill_unset(cfg, console_log_level="ERROR")
    return get_runner_class(cfg).from_cfg(cfg, training=True)


def train_detector(cfg: Config, resume: bool | str = False) -> Path | None:
    """Train, and return the checkpoint to use. Returns None on other ranks, or if none was saved.

    Args:
        cfg: without `work_dir`, the run gets an unused directory under `work_dirs/`.
        resume: a checkpoint to resume from, or True to continue the work directory's run if it
            has one, and otherwise to start it.
    """
    runner = build_training_runner(cfg, resume)
    if runner.rank == 0:
        console.print(f"Training in {runner.cfg.work_dir}")
    runner.train()
    return _find_final_checkpoint(runner) if runner.rank == 0 else None
