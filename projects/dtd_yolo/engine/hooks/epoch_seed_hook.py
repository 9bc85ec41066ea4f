"""Making a resumed run draw the same random numbers as an uninterrupted one."""

import random

import numpy as np
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Seeds Python, NumPy and torch from the run's seed, the epoch and the rank."""

    def before_train_epoch(self, runner: Runner) -> None:
        seed = hash((runner.seed, runner.epoch, runner.rank))
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.manual_seed(seed)
