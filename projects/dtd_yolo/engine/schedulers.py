"""The learning rate schedule of a budget, and fast-forwarding of any schedule."""

import math
import warnings
from typing import Any

from mmdet.registry import PARAM_SCHEDULERS
from mmengine.optim import _ParamScheduler
from mmengine.optim.scheduler.param_scheduler import INF
from mmengine.runner import Runner


@PARAM_SCHEDULERS.register_module()
class BudgetCosineLR(_ParamScheduler):
    """Linear warm-up times cosine decay, as a function of a run's progress from 0 to 1.

    `BudgetTrainLoop` sets the progress. Under another loop it is the iteration over `end`, in
    iterations.

    Args:
        warmup_iters: the warm-up's length.
        warmup_fraction: the most of a run that the warm-up takes.
        start_factor: the first learning rate, relative to the optimizer's.
    """

    def __init__(
        self,
        optimizer: Any,
        warmup_iters: int = 100,
        warmup_fraction: float = 0.1,
        start_factor: float = 0.05,
        end: int = INF,
    ) -> None:
        self.warmup_iters = warmup_iters
        self.warmup_fraction = warmup_fraction
        self.start_factor = start_factor
        self._position: tuple[int, float] | None = None
        super().__init__(optimizer, "lr", end=end, by_epoch=False)

    def set_progress(self, iteration: int, progress: float) -> None:
        self._position = (iteration, progress)
        for group, value in zip(self.optimizer.param_groups, self._get_value(), strict=True):
            group["lr"] = value

    def _get_value(self) -> list[float]:
        iteration, progress = self._position or (self.last_step, self.last_step / self.end)
        warmup = 1.0
        if iteration < self.warmup_iters and progress < self.warmup_fraction:
            warmup = max(iteration / self.warmup_iters, progress / self.warmup_fraction)
        warmup_factor = self.start_factor + (1 - self.start_factor) * warmup
        decay_factor = (1 + math.cos(math.pi * progress)) / 2
        return [value * warmup_factor * decay_factor for value in self.base_values]


def list_schedulers(runner: Runner) -> list[_ParamScheduler]:
    schedulers = runner.param_schedulers or []
    if isinstance(schedulers, dict):
        return [scheduler for group in schedulers.values() for scheduler in group]
    return schedulers


def fast_forward_schedulers(runner: Runner, epochs: int, iters: int) -> None:
    """Step new schedulers as `iters` iterations in `epochs` epochs of training would."""
    schedulers = list_schedulers(runner)
    iters_per_epoch = iters // epochs if epochs else iters + 1
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `scheduler.step")
        for iteration in range(1, iters + 1):
            for scheduler in schedulers:
                if not scheduler.by_epoch or iteration % iters_per_epoch == 0:
                    scheduler.step()
