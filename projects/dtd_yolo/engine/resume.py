"""Checking that training continues a work directory's own run, and restoring that run's state."""

from pathlib import Path
from typing import Any

from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner

from dtd_yolo.checkpoint.metadata import LoadedCheckpoint
from dtd_yolo.checkpoint.work_dir import (
    BEST_CHECKPOINT,
    WorkDirInUseError,
    check_no_checkpoint,
    find_latest_checkpoint,
    list_checkpoints,
)
from dtd_yolo.config.resolution import Resolution
from dtd_yolo.config.run_settings import find_difference, get_run_settings
from dtd_yolo.engine.schedulers import fast_forward_schedulers, list_schedulers

LENGTH_KEYS = ("max_epochs", "max_iters", "limit")
# A resumed run may change these, since its remaining updates do not depend on them.
CHANGEABLE_KEYS = ("load_from", "test_dataloader", "train_cfg.val_interval")
# A checkpoint that predates these settings was trained without them.
RETENTION_KEYS = ("class_retention", "drop_classes")


def is_extension(stored_config: dict[str, Any], config: Any) -> bool:
    """Return whether `config` trains for longer than `stored_config`."""
    old = stored_config.get("train_cfg") or {}
    new = config["train_cfg"]
    return any(key in old and new.get(key, 0) > old[key] for key in LENGTH_KEYS)


def _find_run_difference(resolution: Resolution, checkpoint: LoadedCheckpoint) -> str | None:
    stored_config = checkpoint.config
    ignored_keys = [*CHANGEABLE_KEYS, *(key for key in RETENTION_KEYS if key not in stored_config)]
    if is_extension(stored_config, resolution.cfg):
        ignored_keys += ["param_scheduler", *(f"train_cfg.{key}" for key in LENGTH_KEYS)]
    old_settings = get_run_settings(stored_config)
    if difference := find_difference(old_settings, get_run_settings(resolution.cfg), ignored_keys):
        return difference
    if checkpoint.classes != (classes := resolution.class_plan.classes):
        return f"the classes were {checkpoint.classes}, and are now {classes}"
    return None


def _can_restart(resolution: Resolution, work_dir: Path) -> bool:
    """Return whether this run was killed between its first `best.pth` and its first `last.pth`."""
    if [path.name for path in list_checkpoints(work_dir)] != [BEST_CHECKPOINT]:
        return False
    best = LoadedCheckpoint.from_path(work_dir / BEST_CHECKPOINT)
    if best.meta.get("epoch") != 1 or best.config.get("load_from") != resolution.cfg.get(
        "load_from"
    ):
        return False
    return _find_run_difference(resolution, best) is None


def check_work_dir(resolution: Resolution, work_dir: Path) -> None:
    """Raise a `UserError` unless training starts in an unused directory or resumes the same run."""
    checkpoint = resolution.checkpoint
    if checkpoint is None or not resolution.is_resuming:
        if not _can_restart(resolution, work_dir):
            check_no_checkpoint(work_dir)
        return
    path = Path(checkpoint.path)
    if path.resolve().parent != work_dir.resolve() and path != find_latest_checkpoint(work_dir):
        check_no_checkpoint(work_dir)
    difference = _find_run_difference(resolution, checkpoint)
    # Other data also changes the classes or the excluded images, so it is reported first.
    if resolution.data_record and not (difference or "").startswith("data_"):
        resolution.data_record.check_unchanged(checkpoint.content, checkpoint.path)
    if difference:
        raise WorkDirInUseError(
            f"cannot resume {checkpoint.path}, which is from another run: {difference}."
            " Restore that setting, or start a new run in another --work-dir"
        )


def _list_param_groups(runner: Runner) -> list[dict[str, Any]]:
    wrapper = runner.optim_wrapper
    wrappers = wrapper.values() if isinstance(wrapper, OptimWrapperDict) else [wrapper]
    return [group for item in wrappers for group in item.param_groups]


def resume_run(runner: Runner, checkpoint: LoadedCheckpoint) -> None:
    """Restore a run. If it is being extended, it follows the longer schedule from where it is.

    The stored schedulers would keep the learning rate at its final value, which is often 0.
    """
    if not is_extension(checkpoint.config, runner.cfg):
        runner.resume(checkpoint.path, map_location="cpu")
        return
    fast_forward_schedulers(runner, checkpoint.meta["epoch"], checkpoint.meta["iter"])
    scheduled_names = {scheduler.param_name for scheduler in list_schedulers(runner)}
    scheduled_values = [
        {name: group[name] for name in (*scheduled_names, "betas") if name in group}
        for group in _list_param_groups(runner)
    ]
    runner.resume(checkpoint.path, resume_param_scheduler=False, map_location="cpu")
    for group, values in zip(_list_param_groups(runner), scheduled_values, strict=True):
        group.update(values)
