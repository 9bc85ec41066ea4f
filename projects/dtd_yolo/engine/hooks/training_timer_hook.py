"""Measuring training time across resumptions."""

import time
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

# For each unit of time, its clock in seconds.
CLOCKS = {"minutes": time.monotonic, "core_minutes": time.process_time}


def get_elapsed_budget(runner: Runner) -> dict[str, float]:
    """Return what the run has used so far, in each unit of a budget."""
    minutes = {unit: runner.message_hub.get_info(unit, 0.0) for unit in CLOCKS}
    return {"steps": runner.iter, **minutes}


def _read_clocks() -> dict[str, float]:
    return {unit: clock() for unit, clock in CLOCKS.items()}


@HOOKS.register_module()
class TrainingTimerHook(Hook):
    """Accumulates training time in the message hub. Mining counts, and validation does not."""

    priority = "HIGHEST"
    affects_training = False

    def before_train_epoch(self, runner: Runner) -> None:
        self._previous_seconds = _read_clocks()

    def after_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        elapsed = get_elapsed_budget(runner)
        current_seconds = _read_clocks()
        for unit, seconds in current_seconds.items():
            minutes = (seconds - self._previous_seconds[unit]) / 60
            runner.message_hub.update_info(unit, elapsed[unit] + minutes)
        self._previous_seconds = current_seconds
