"""Freezing batch normalization statistics for the end of a run."""

from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch.nn.modules.batchnorm import _BatchNorm


@HOOKS.register_module()
class FreezeNormHook(Hook):
    """Trains the end of a run with batch normalization in eval mode.

    Batch statistics hide a rarely active depthwise channel. With running statistics, it can grow a
    thousandfold through the layers and fill a frame with false positives.

    Args:
        frozen_fraction: the final fraction of the iterations that is frozen.
        min_iters: the iterations that the running statistics need to converge first.
    """

    def __init__(self, frozen_fraction: float = 0.25, min_iters: int = 100) -> None:
        self.frozen_fraction = frozen_fraction
        self.min_iters = min_iters
        self._is_frozen = False

    def before_train_epoch(self, runner: Runner) -> None:
        self._is_frozen = False  # The loop puts the model in training mode for each epoch.

    def before_train_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        first_frozen_iter = max(self.min_iters, (1 - self.frozen_fraction) * runner.max_iters)
        if self._is_frozen or runner.iter < first_frozen_iter:
            return
        for module in runner.model.modules():
            if isinstance(module, _BatchNorm):
                module.eval()
        self._is_frozen = True
