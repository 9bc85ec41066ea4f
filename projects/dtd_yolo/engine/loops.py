"""Training for a number of iterations or minutes, in place of a number of epochs."""

from typing import Any

from mmdet.registry import LOOPS
from mmengine.dist import broadcast_object_list
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch import nn

from dtd_yolo.engine.hooks.training_timer_hook import CLOCKS, TrainingTimerHook, get_elapsed_budget
from dtd_yolo.engine.schedulers import BudgetCosineLR, list_schedulers
from dtd_yolo.utils.errors import UserError

# A slow model gets shorter epochs, so that it too is saved and has its hard negatives mined.
MIN_EPOCHS = 12
VALIDATE_AT_END_ONLY = 10**9


@LOOPS.register_module()
class BudgetTrainLoop(EpochBasedTrainLoop):
    """Trains until `limit` is reached, and then validates.

    Until then, `max_epochs` and `max_iters` are estimates.

    Args:
        unit: `steps`, wall-clock `minutes`, or `core_minutes` of this process's CPU time.
    """

    def __init__(self, runner: Runner, dataloader: Any, unit: str, limit: float) -> None:
        if unit not in ("steps", *CLOCKS):
            raise UserError(f"train_cfg.unit is steps, {' or '.join(CLOCKS)}, not {unit!r}")
        if unit in CLOCKS and not any(isinstance(hook, TrainingTimerHook) for hook in runner.hooks):
            raise UserError(f"a budget in {unit} needs a TrainingTimerHook in default_hooks")
        super().__init__(runner, dataloader, MIN_EPOCHS, val_interval=VALIDATE_AT_END_ONLY)
        self.unit = unit
        self.limit = limit
        if unit == "steps":
            self._max_iters = int(limit)

    def _get_progress(self) -> float:
        progress = [get_elapsed_budget(self.runner)[self.unit] / self.limit]
        if self.unit in CLOCKS:  # Clocks differ, and every rank must stop at the same iteration.
            broadcast_object_list(progress)
        return progress[0]

    def _estimate_length(self, progress: float, finished_epochs: int) -> None:
        self._max_iters = round(self._iter / min(progress, 1))
        self._max_epochs = finished_epochs
        if progress < 1:
            self._max_epochs += max(1, round(finished_epochs * (1 / progress - 1)))

    def run(self) -> nn.Module:
        if progress := self._get_progress():
            self._estimate_length(progress, self._epoch)
        return super().run()

    def run_epoch(self) -> None:
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        schedulers = [
            scheduler
            for scheduler in list_schedulers(self.runner)
            if isinstance(scheduler, BudgetCosineLR)
        ]
        progress = self._get_progress()
        # The tolerances keep rounding from adding an iteration to an epoch, or an epoch to the run.
        is_last_epoch = progress + 1.01 / MIN_EPOCHS >= 1
        end_progress = 1 if is_last_epoch else progress + 1 / MIN_EPOCHS - 1e-9
        for batch_index, batch in enumerate(self.dataloader):
            for scheduler in schedulers:
                scheduler.set_progress(self._iter, progress)
            self.run_iter(batch_index, batch)
            if (progress := self._get_progress()) >= end_progress:
                break
        self._estimate_length(progress, self._epoch + 1)
        self.runner.call_hook("after_train_epoch")
        self._epoch += 1
