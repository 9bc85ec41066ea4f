"""Hooks that record and print a run's losses and metrics."""

import time
from datetime import timedelta
from typing import Any

import torch
from mmdet.registry import HOOKS
from mmengine.dist import master_only
from mmengine.hooks import Hook, LoggerHook, RuntimeInfoHook
from mmengine.runner import Runner
from rich.progress import Progress

from dtd_yolo.utils.progress import console

FETCH_INTERVAL = 20
PRINTED_METRICS = ("AP50", "AP50_95", "centre_AP", "precision", "recall", "bbox_mAP", "mAP")


@HOOKS.register_module()
class BufferedRuntimeInfoHook(RuntimeInfoHook):
    """Copies losses from a GPU every few iterations, where MMEngine's hook waits for each one."""

    def __init__(self) -> None:
        self._buffer: list[tuple[str, torch.Tensor]] = []

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._buffer += [(name, value.detach()) for name, value in outputs.items()]
        if outputs["loss"].is_cpu or runner.iter % FETCH_INTERVAL == 0:
            self._flush_buffer(runner)

    def after_train_epoch(self, runner: Runner) -> None:
        self._flush_buffer(runner)

    def _flush_buffer(self, runner: Runner) -> None:
        if self._buffer:
            names, values = zip(*self._buffer, strict=True)
            for name, value in zip(names, torch.stack(values).tolist(), strict=True):
                runner.message_hub.update_scalar(f"train/{name}", value)
            self._buffer = []


@HOOKS.register_module()
class ShortEpochLoggerHook(LoggerHook):
    """Also logs an epoch that a budget ended before `interval`, so that each one has a record."""

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._epoch_iters = batch_idx + 1
        super().after_train_iter(runner, batch_idx, data_batch, outputs)

    def after_train_epoch(self, runner: Runner) -> None:
        if self._epoch_iters < min(self.interval, len(runner.train_dataloader)):
            batch_index = self._epoch_iters - 1
            scalars, line = runner.log_processor.get_log_after_iter(runner, batch_index, "train")
            runner.logger.info(line)
            runner.visualizer.add_scalars(scalars, runner.iter, self.json_log_path)


@HOOKS.register_module()
class ProgressHook(Hook):
    """Prints a line for each epoch and validation, and in a terminal shows a progress bar."""

    affects_training = False

    def __init__(self) -> None:
        self._progress_bar = Progress(console=console, transient=True, speed_estimate_period=300)
        self._task = self._progress_bar.add_task("Training", total=None)

    @master_only
    def before_train(self, runner: Runner) -> None:
        self._start_time = time.monotonic()
        self._start_iter = runner.iter
        if console.is_terminal:
            self._progress_bar.start()

    @master_only
    def after_train_iter(self, runner: Runner, batch_idx: int, *_: Any, **__: Any) -> None:
        self._progress_bar.update(self._task, total=runner.max_iters, completed=runner.iter + 1)
        self._epoch_iters = batch_idx + 1

    @master_only
    def after_train_epoch(self, runner: Runner) -> None:
        iter_seconds = (time.monotonic() - self._start_time) / (runner.iter - self._start_iter)
        remaining = timedelta(seconds=round(iter_seconds * (runner.max_iters - runner.iter)))
        loss = runner.message_hub.get_scalar("train/loss").mean(self._epoch_iters)
        console.print(
            f"epoch {runner.epoch + 1}/{runner.max_epochs}  loss {loss:.3f}  {remaining} left"
        )

    @master_only
    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        values = {name.rpartition("/")[2]: value for name, value in metrics.items()}
        fields = [f"{name} {100 * values[name]:.1f}" for name in PRINTED_METRICS if name in values]
        console.print("  val  " + "  ".join(fields))

    def on_train_exit(self, runner: Runner) -> None:
        """Restore the terminal's cursor, also after an error."""
        if self._progress_bar.live.is_started:
            self._progress_bar.stop()

    def after_train(self, runner: Runner) -> None:
        self.on_train_exit(runner)
