"""MMEngine's Runner, with its config resolved from the data and the checkpoint."""

import logging
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import barrier, is_main_process, master_only
from mmengine.logging import MMLogger
from mmengine.model import BaseTTAModel, is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from torch import nn

from dtd_yolo.checkpoint.metadata import LoadedCheckpoint
from dtd_yolo.checkpoint.work_dir import RESOLVED_CONFIG, lock_work_dir, remove_partial_checkpoints
from dtd_yolo.config.detection_limits import lower_detection_limits
from dtd_yolo.config.resolution import (
    Resolution,
    copy_config,
    load_starting_checkpoint,
    resolve_config,
)
from dtd_yolo.config.sections import fill_unset, get_registered_class
from dtd_yolo.engine.allocator import reuse_freed_memory
from dtd_yolo.engine.devices import choose_device
from dtd_yolo.engine.distributed import init_distributed, wrap_cpu_model
from dtd_yolo.engine.hooks.class_retention_hook import ClassRetentionHook
from dtd_yolo.engine.hooks.data_record_hook import DataRecordHook
from dtd_yolo.engine.hooks.unused_frames_hook import UnusedFramesHook
from dtd_yolo.engine.resume import check_work_dir, resume_run
from dtd_yolo.models.weights import load_for_fine_tuning, load_weights_strict
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import write_atomically
from dtd_yolo.utils.progress import console

# The Runner's attribute for each section that resolving changes, other than the model.
RESOLVED_ATTRIBUTES = {
    "train_dataloader": "_train_dataloader",
    "val_dataloader": "_val_dataloader",
    "val_evaluator": "_val_evaluator",
    "val_cfg": "_val_loop",
    "test_dataloader": "_test_dataloader",
    "test_evaluator": "_test_evaluator",
    "test_cfg": "_test_loop",
}


def _resolve_for_inferred_mode(cfg: Config, checkpoint: LoadedCheckpoint | None) -> Resolution:
    """Resolve a config whose caller may go on to train or to evaluate.

    MMDetection's `train.py` and `test.py` pass the same config when `load_from` is set. Evaluation
    is tried first, because it needs no training data.
    """
    device = choose_device(cfg.get("device"))
    can_train = cfg.get("train_cfg") is not None
    if not can_train or checkpoint is None or cfg.get("resume"):
        return resolve_config(cfg, can_train, checkpoint, device)
    try:
        return resolve_config(cfg, False, checkpoint, device)
    except UserError:
        return resolve_config(cfg, True, checkpoint, device)


# MMDetection's scripts look in MMEngine's registry, not in MMDetection's.
@RUNNERS.register_module()
class DTDRunner(Runner):
    """Resolves its config, and never overwrites another run's work directory.

    A config selects it with `runner_type`, so MMDetection's own scripts use it too. However
    training ends, it calls `on_train_exit` of the hooks that have such a method.
    """

    cfg: Config
    model: Any
    resolution: Resolution
    _source_cfg: Config
    _is_training = False

    @classmethod
    def from_cfg(
        cls, cfg: Any, training: bool | None = None, checkpoint: LoadedCheckpoint | None = None
    ) -> "DTDRunner":
        """Build a runner.

        Args:
            training: whether the caller will train. A wrong or unknown value costs a second
                resolution when `train`, `val` or `test` is called.
            checkpoint: the content of `load_from`, if the caller has read it already.
        """
        cfg = copy_config(cfg)
        fill_unset(cfg, runner_type=cls.__name__)  # The registry removes it.
        init_distributed(cfg)
        reuse_freed_memory()
        checkpoint = checkpoint or load_starting_checkpoint(cfg)
        if training is None:
            resolution = _resolve_for_inferred_mode(cfg, checkpoint)
        else:
            resolution = resolve_config(cfg, training, checkpoint, choose_device(cfg.get("device")))
        runner = super().from_cfg(resolution.cfg)
        runner.resolution = resolution
        runner._source_cfg = cfg
        return runner

    def _resolve_for_mode(self, training: bool) -> None:
        device = choose_device(self.cfg.get("device"))
        checkpoint = self.resolution.checkpoint
        self.resolution = resolve_config(self._source_cfg, training, checkpoint, device)
        cfg = copy_config(self.resolution.cfg)
        if cfg.model != self.cfg.model:
            self.set_randomness(**{**self._randomness_cfg, "seed": self.seed})
            self.model = self.wrap_model(cfg.get("model_wrapper_cfg"), self.build_model(cfg.model))
        for key, attribute in RESOLVED_ATTRIBUTES.items():
            setattr(self, attribute, cfg.get(key))
        self.cfg = copy_config(self.resolution.cfg)
        self._has_loaded = False

    @property
    def detector(self) -> nn.Module:
        """The model, without its distributed and test-time augmentation wrappers."""
        model = self.model.module if is_model_wrapper(self.model) else self.model
        return model.module if isinstance(model, BaseTTAModel) else model

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """Apply `console_log_level` to the terminal. The log file keeps `log_level`."""
        logger = super().build_logger(*args, **kwargs)
        for handler in logger.handlers:
            if type(handler) is logging.StreamHandler and self.cfg.get("console_log_level"):
                handler.setLevel(self.cfg.console_log_level if is_main_process() else "ERROR")
        return logger

    def wrap_model(self, model_wrapper_cfg: dict | None, model: Any) -> nn.Module:
        device = choose_device(self.cfg.get("device"))
        model = model.to(device, memory_format=torch.channels_last)
        if device.type == "cpu":
            return wrap_cpu_model(model, self.cfg, self.distributed)
        torch.cuda.set_device(device)
        return super().wrap_model(model_wrapper_cfg, model)

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict | None = None) -> None:
        """Scale by the batch size ratio, raised to `auto_scale_lr.power` if that is set."""
        if not auto_scale_lr or not auto_scale_lr.get("enable") or "power" not in auto_scale_lr:
            super().scale_lr(optim_wrapper, auto_scale_lr)
            return
        batch_size = self.world_size * self.cfg.train_dataloader.batch_size
        for group in optim_wrapper.param_groups:
            group["lr"] *= (batch_size / auto_scale_lr["base_batch_size"]) ** auto_scale_lr["power"]

    @master_only
    def dump_config(self) -> None:
        """Write `resolved_config.py`. Only training replaces an earlier one in `work_dir`."""
        path = Path(self.work_dir, RESOLVED_CONFIG)
        if path.exists() and not self._is_training:
            path = Path(self.log_dir, RESOLVED_CONFIG)
        write_atomically(path, self.cfg.pretty_text, durable=False)

    def _register_training_hooks(self) -> None:
        plan = self.resolution.class_plan
        if self.resolution.data_record:
            self.register_hook(DataRecordHook(self.resolution.data_record))
        self.register_hook(UnusedFramesHook())
        if plan.retained_ids:
            self.register_hook(ClassRetentionHook(plan, **self.cfg.get("class_retention", {})))

    def train(self) -> nn.Module:
        if self._train_loop is None:
            return super().train()  # It raises MMEngine's own error.
        if not self.resolution.is_training:
            self._resolve_for_mode(training=True)
        work_dir = Path(self.work_dir)
        with lock_work_dir(work_dir, self.rank):
            check_work_dir(self.resolution, work_dir)
            if is_main_process():
                remove_partial_checkpoints(work_dir)
            self._register_training_hooks()
            if data := self.resolution.training_data:
                lower_detection_limits(self.detector, data)
            self._is_training = True
            self._has_loaded = False  # Training initializes the weights before it loads any.
            try:
                self.dump_config()
                model = super().train()
            finally:
                self._is_training = False
                self.call_hook("on_train_exit")
            barrier()  # No rank exits before the main process has saved the run.
            return model

    def _prepare_evaluation(self) -> None:
        is_fine_tuning = self.resolution.checkpoint and not self.resolution.is_resuming
        if self.resolution.is_training and is_fine_tuning and not self._has_loaded:
            self._resolve_for_mode(training=False)

    def val(self) -> dict:
        self._prepare_evaluation()
        return super().val()

    def test(self) -> dict:
        self._prepare_evaluation()
        metrics = super().test()
        barrier()
        return metrics

    def load_or_resume(self) -> None:
        """Resume, fine-tune from, or strictly load the checkpoint that the config names."""
        if self._has_loaded or (checkpoint := self.resolution.checkpoint) is None:
            return
        self._has_loaded = True
        plan = self.resolution.class_plan
        messages = plan.messages
        if self._is_training and self.resolution.is_resuming:
            resume_run(self, checkpoint)
            messages = [f"Resuming after epoch {self.epoch}"]
        else:
            if self._is_training:
                load_for_fine_tuning(
                    self.detector,
                    checkpoint.content,
                    checkpoint.path,
                    plan.origins,
                    [plan.classes[class_id] for class_id in plan.retained_ids],
                    keep_anchors=self.resolution.has_explicit_anchors,
                )
            else:
                load_weights_strict(self.detector, checkpoint.content, checkpoint.path)
            # A weight-averaging hook initializes its average here.
            model = self.model.module if is_model_wrapper(self.model) else self.model
            self.call_hook("after_load_checkpoint", checkpoint={"state_dict": model.state_dict()})
        for message in messages if is_main_process() else ():
            console.print(message)


def get_runner_class(cfg: Config) -> type[DTDRunner]:
    runner_type = cfg.get("runner_type") or DTDRunner
    runner_class = get_registered_class({"type": runner_type}, RUNNERS)
    if runner_class is None or not issubclass(runner_class, DTDRunner):
        raise UserError(f"runner_type must be DTDRunner or a subclass of it, not {runner_type!r}")
    return runner_class
