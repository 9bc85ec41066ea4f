"""Saving `last.pth` to resume from, and `best.pth` to use."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner

from dtd_yolo.checkpoint.work_dir import BEST_CHECKPOINT, LAST_CHECKPOINT
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import replace_atomically

DEFAULT_INDICATORS = ("AP50", "AP50_95", "centre_AP")
RULE_SIGNS = {"greater": 1, "less": -1}


def _select_metrics(metrics: Mapping[str, Any], names: Sequence[str]) -> list[float]:
    """Return the values of `names`, each of which may omit its metric's prefix."""
    return [
        value for key, value in metrics.items() if key in names or key.rpartition("/")[2] in names
    ]


@HOOKS.register_module()
class AtomicCheckpointHook(Hook):
    """Writes `last.pth` after each epoch and `best.pth` after validation, both atomically.

    Args:
        key_indicator: the metric that selects `best.pth`, or several to sum. The default is the
            sum of `DEFAULT_INDICATORS`, or the first metric of an evaluator that has none of them.
        rule: whether a `greater` or `less` value is better.
        compare_from: before this fraction of a run, a later model always replaces `best.pth`.
            A small `val` split would otherwise often select a half-trained model by chance.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        key_indicator: str | Sequence[str] | None = None,
        rule: str = "greater",
        compare_from: float = 0.8,
    ) -> None:
        if rule not in RULE_SIGNS:
            raise UserError(f"the checkpoint hook's rule is greater or less, not {rule!r}")
        self.key_indicators = [key_indicator] if isinstance(key_indicator, str) else key_indicator
        self.rule = rule
        self.compare_from = compare_from
        self._is_training = False

    def before_train(self, runner: Runner) -> None:
        if not isinstance(runner.train_loop, EpochBasedTrainLoop):
            raise UserError(
                "AtomicCheckpointHook saves by epochs, and train_cfg has none;"
                f" give --steps {runner.max_iters}, or use MMEngine's CheckpointHook"
            )
        self._is_training = True
        self._saved_epoch = runner.epoch
        if not Path(runner.work_dir, BEST_CHECKPOINT).exists():  # Resumed into a new directory.
            runner.message_hub.pop_info("best_score")

    def before_train_epoch(self, runner: Runner) -> None:
        self._save_last(runner)

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        if not self._is_training:
            return
        score = self._compute_score(metrics)
        if score >= runner.message_hub.get_info("best_score", -math.inf):
            if runner.epoch >= self.compare_from * runner.max_epochs:
                runner.message_hub.update_info("best_score", score)
            values = {
                name.removeprefix("drone/"): float(value)
                for name, value in metrics.items()
                if isinstance(value, int | float)
            }
            self._save(runner, BEST_CHECKPOINT, weights_only=True, val=values)

    def after_train(self, runner: Runner) -> None:
        self._is_training = False
        if runner.val_loop is None or not Path(runner.work_dir, BEST_CHECKPOINT).exists():
            self._save(runner, BEST_CHECKPOINT, weights_only=True)
        self._save_last(runner)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Remove the training state, which MMEngine and earlier hooks always add."""
        if checkpoint["meta"].pop("weights_only", False):
            for key in checkpoint.keys() - {"meta", "state_dict"}:
                del checkpoint[key]

    def _compute_score(self, metrics: Mapping[str, Any]) -> float:
        if not metrics:  # `CocoMetric` returns none for a model without detections.
            return -math.inf
        values = _select_metrics(metrics, self.key_indicators or DEFAULT_INDICATORS)
        if self.key_indicators and len(values) < len(self.key_indicators):
            raise UserError(
                f"key_indicator is {', '.join(self.key_indicators)}, but validation gives"
                f" {', '.join(metrics)}"
            )
        return RULE_SIGNS[self.rule] * float(sum(values or [next(iter(metrics.values()))]))

    def _save_last(self, runner: Runner) -> None:
        """Save after an epoch's validation, so that a resumed run never skips one."""
        if runner.epoch > self._saved_epoch:
            self._save(runner, LAST_CHECKPOINT)
            self._saved_epoch = runner.epoch

    @master_only
    def _save(self, runner: Runner, name: str, **meta: Any) -> None:
        meta |= {"epoch": runner.epoch, "iter": runner.iter}
        with replace_atomically(Path(runner.work_dir, name)) as temporary_path:
            runner.save_checkpoint(str(temporary_path.parent), temporary_path.name, meta=meta)
