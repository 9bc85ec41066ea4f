"""The metadata that makes a checkpoint self-describing, whichever hook saves it."""

from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from dtd_yolo.checkpoint.migration import FORMAT_VERSION
from dtd_yolo.engine.hooks.training_timer_hook import get_elapsed_budget


@HOOKS.register_module()
class CheckpointMetaHook(Hook):
    """Stores the format version, the elapsed budget and the latest validation's `score_thr`."""

    affects_training = False

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        for name, value in metrics.items():
            if name.rpartition("/")[2] == "score_thr":
                runner.message_hub.update_info("score_thr", value)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint["meta"].update(
            format_version=FORMAT_VERSION,
            score_thr=runner.message_hub.get_info("score_thr"),
            elapsed=get_elapsed_budget(runner),
        )
