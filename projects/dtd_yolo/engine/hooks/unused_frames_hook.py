"""Reporting the training frames that a run is too short to load."""

import numpy as np
from mmdet.registry import HOOKS
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from dtd_yolo.datasets.samplers.crop_sampler import CropBatchSampler
from dtd_yolo.engine.loops import BudgetTrainLoop
from dtd_yolo.utils.progress import console


@HOOKS.register_module()
class UnusedFramesHook(Hook):
    """Warn if a dataset larger than `cache_gb` has more partitions than the run has epochs."""

    def before_train(self, runner: Runner) -> None:
        if not isinstance(runner.train_loop, BudgetTrainLoop):
            _report_unused_frames(runner)

    def after_train(self, runner: Runner) -> None:
        if isinstance(runner.train_loop, BudgetTrainLoop):  # Only now is its epoch count known.
            _report_unused_frames(runner)


@master_only
def _report_unused_frames(runner: Runner) -> None:
    sampler = runner.train_dataloader.batch_sampler
    if not isinstance(sampler, CropBatchSampler):
        return
    frame_cache = sampler.frame_cache
    is_used = np.zeros(len(frame_cache.samples), bool)
    for partition_index in range(runner.max_epochs * runner.world_size):
        is_used[frame_cache.select_working_set(partition_index, sampler.sampler.seed)] = True
        if is_used.all():
            return
    first_unused = frame_cache.samples[int(is_used.argmin())]
    console.print(
        f"{(~is_used).sum():,} of the {len(is_used):,} training images, such as"
        f" {first_unused.name}, are not used in {runner.max_epochs}"
        f" epochs: each epoch takes {frame_cache.max_bytes / 2**30:.3g} of"
        f" {frame_cache.frame_bytes.sum() / 2**30:.3g} GB."
        " Raise train_dataloader.dataset.cache_gb, the epochs or --frame-step"
    )
