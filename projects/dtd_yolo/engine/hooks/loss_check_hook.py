"""Stopping a run that cannot learn."""

import math
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from dtd_yolo.utils.errors import UserError

MAX_ITERS_WITHOUT_POSITIVES = 100


@HOOKS.register_module()
class LossCheckHook(Hook):
    """Stops a run whose loss is not finite, or in which no box is ever assigned."""

    priority = "HIGH"
    affects_training = False

    def __init__(self) -> None:
        self._iter_count = 0
        self._has_positives = False

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._check_losses_finite(runner)
        self._iter_count += 1
        if self._has_positives:
            return
        if history := runner.message_hub.log_scalars.get("train/num_pos"):
            self._has_positives = history.max() > 0
        else:
            samples = data_batch["data_samples"]
            self._has_positives = any(len(sample.gt_instances) for sample in samples)
        max_iters = min(MAX_ITERS_WITHOUT_POSITIVES, runner.max_iters)
        if not self._has_positives and self._iter_count >= max_iters:
            raise UserError(
                f"no box was assigned in {self._iter_count} steps: the sampler or the pipeline lets"
                " none reach the model. Check object_share, any size filter, and `dtd data check`"
            )

    def after_train_epoch(self, runner: Runner) -> None:
        self._check_losses_finite(runner)

    def _check_losses_finite(self, runner: Runner) -> None:
        names = [
            name.removeprefix("train/")
            for name, history in runner.message_hub.log_scalars.items()
            if "loss" in name and not math.isfinite(history.current())
        ]
        if names:
            raise UserError(
                f"training diverged at step {runner.iter + 1}: {', '.join(names)} became NaN or"
                f" infinite at a learning rate of {runner.optim_wrapper.get_lr()['lr'][0]:.3g}."
                " Start a new run with a lower --cfg-options optim_wrapper.optimizer.lr=…"
            )
