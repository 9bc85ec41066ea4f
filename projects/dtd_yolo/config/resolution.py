"""Resolving a config: filling in, in one order, what comes from the data and the checkpoint."""

import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import all_gather_object

from dtd_yolo.checkpoint.data_record import DataRecord
from dtd_yolo.checkpoint.metadata import RETENTION_KEY, LoadedCheckpoint, get_checkpoint_classes
from dtd_yolo.checkpoint.work_dir import find_latest_checkpoint
from dtd_yolo.config import data_settings, model_settings
from dtd_yolo.config.class_plan import ClassPlan, plan_classes
from dtd_yolo.config.data_sources import DataReader
from dtd_yolo.config.loading import load_config
from dtd_yolo.config.sections import fill_unset, find_drone_metrics, find_frame_datasets
from dtd_yolo.config.validation import MMENGINE_HOOK_KEYS, check_storable
from dtd_yolo.data.digests import TrainedImages
from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.evaluation.detection_evaluation import match_classes
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import check_outside_data_directories

# The name in MMDetection's configs, which its scripts need to build a visualizer without a Runner.
DEFAULT_VISUALIZER_NAME = "visualizer"


@dataclass(frozen=True)
class Resolution:
    """A resolved config, and what was read to resolve it.

    Attributes:
        checkpoint: the one to resume, fine-tune or evaluate.
        training_data: None if the config was resolved for evaluation.
        data_record: what checkpoints store about the training data.
        has_explicit_anchors: the config's anchors take precedence over the checkpoint's.
        trained_on_fields: a test report's fields about trained-on images.
    """

    cfg: Config
    class_plan: ClassPlan
    checkpoint: LoadedCheckpoint | None
    training_data: AnnotatedDataset | None = None
    data_record: DataRecord | None = None
    has_explicit_anchors: bool = False
    trained_on_fields: dict[str, Any] = field(default_factory=dict)

    @property
    def is_training(self) -> bool:
        return self.training_data is not None

    @property
    def is_resuming(self) -> bool:
        return bool(self.cfg.get("resume")) and self.checkpoint is not None


def copy_config(cfg: Config | Mapping[str, Any]) -> Config:
    """Copy a config. The copy's `pretty_text` skips yapf, which takes seconds for each call."""
    if not isinstance(cfg, Config):
        cfg = Config(dict(cfg))
    filename = cfg.filename if cfg.text else None
    return Config(cfg.to_dict(), cfg.text, filename, format_python_code=False)


def load_starting_checkpoint(cfg: Config) -> LoadedCheckpoint | None:
    """Load `load_from`, or with `resume` alone the work directory's latest checkpoint."""
    path = cfg.get("load_from")
    if not path and cfg.get("resume") and cfg.get("work_dir"):
        path = find_latest_checkpoint(Path(cfg.work_dir))
        if len(set(all_gather_object(path is None))) > 1:
            raise UserError(
                f"only some ranks find a checkpoint in work_dir={cfg.work_dir};"
                " put it on a shared file system"
            )
    return LoadedCheckpoint.from_path(path) if path else None


def _fill_runtime(cfg: Config) -> None:
    for key in ("work_dir", "load_from"):
        if isinstance(cfg.get(key), os.PathLike):
            cfg[key] = os.fspath(cfg[key])
    # MMEngine keeps loggers, message hubs and visualizers by this name until the process exits.
    fill_unset(cfg, experiment_name=f"dtd_{uuid.uuid4().hex[:6]}")
    if (cfg.get("visualizer") or {}).get("name") == DEFAULT_VISUALIZER_NAME:
        del cfg.visualizer["name"]  # The Runner then names it after the experiment.
    # MMEngine accepts None only for its own default hooks.
    for name, hook in list((cfg.get("default_hooks") or {}).items()):
        if hook is None and name not in MMENGINE_HOOK_KEYS:
            del cfg.default_hooks[name]


def _plan_training_classes(
    cfg: Config, data: AnnotatedDataset, checkpoint: LoadedCheckpoint | None
) -> ClassPlan:
    if checkpoint is None:
        return ClassPlan(data.classes)
    if not cfg.get("resume"):
        return plan_classes(cfg, data, checkpoint.classes, model_settings.has_dtd_head(cfg))
    if not checkpoint.has_training_state:
        raise UserError(
            f"cannot resume {checkpoint.path}: it holds weights only. Resume from last.pth,"
            " or start a new run with --fine-tune"
        )
    if retention := checkpoint.content.get(RETENTION_KEY):
        classes = (*data.classes, *checkpoint.classes[len(data.classes) :])
        return ClassPlan(classes, retained_ids=retention["retained_ids"])
    return ClassPlan(data.classes)


def _get_min_score_thr(cfg: Config, plan: ClassPlan, checkpoint: LoadedCheckpoint) -> float | None:
    """Keep the threshold of a run that only retains classes from falling.

    Its `val` lacks those classes, so it cannot show the false positives of a lower threshold.
    """
    if cfg.get("resume"):
        stored_metrics = find_drone_metrics(checkpoint.config, "val")
        return stored_metrics[0].get("min_score_thr") if stored_metrics else None
    is_retention_only = plan.retained_ids and None not in plan.origins
    return checkpoint.meta.get("score_thr") if is_retention_only else None


def _resolve_for_training(
    cfg: Config, checkpoint: LoadedCheckpoint | None, device: torch.device
) -> Resolution:
    reader = DataReader()
    data, record = reader.read_training_data(cfg)
    if checkpoint and record:
        record |= DataRecord(TrainedImages.from_metadata(checkpoint.meta))
    trained_images = record.trained_images if record else TrainedImages()
    data_settings.resolve_validation(cfg, reader, trained_images, training=True)
    if cfg.get("work_dir"):
        check_outside_data_directories(Path(cfg.work_dir), reader.directories)

    plan = _plan_training_classes(cfg, data, checkpoint)
    model_settings.set_num_classes(cfg, len(plan.classes))
    model_settings.check_query_count(cfg, len(plan.classes))
    has_explicit_anchors = model_settings.has_explicit_anchors(cfg)
    stored_config = checkpoint.config if checkpoint else {}
    model_settings.resolve_anchors(cfg, data, stored_config, is_new_run=not cfg.get("resume"))
    data_settings.fill_train_dataloader(cfg, device)
    min_score_thr = _get_min_score_thr(cfg, plan, checkpoint) if checkpoint else None
    for metric in find_drone_metrics(cfg, "val"):
        fill_unset(metric, min_score_thr=min_score_thr)
    return Resolution(cfg, plan, checkpoint, data, record, has_explicit_anchors)


def _resolve_for_evaluation(cfg: Config, checkpoint: LoadedCheckpoint | None) -> Resolution:
    reader = DataReader()
    datasets = find_frame_datasets(cfg, "test") or find_frame_datasets(cfg, "val")
    data_classes = reader.read(datasets[0]).classes if datasets else ()
    if checkpoint is None:
        if data_classes:
            model_settings.set_num_classes(cfg, len(data_classes))
        return Resolution(cfg, ClassPlan(data_classes), None)

    classes = checkpoint.classes
    if datasets:
        classes = get_checkpoint_classes(checkpoint.content, checkpoint.path)
        match_classes(classes, data_classes or classes)
    if classes:
        model_settings.set_num_classes(cfg, len(classes))
    model_settings.inherit_input_size(cfg, checkpoint.config)
    model_settings.resolve_anchors(cfg, None, checkpoint.config, is_new_run=False)
    trained_images = TrainedImages.from_metadata(checkpoint.meta)
    data_settings.resolve_validation(cfg, reader, trained_images, training=False)
    fields = data_settings.exclude_trained_test_images(cfg, reader, trained_images)
    for metric in find_drone_metrics(cfg, "test"):
        fill_unset(metric, score_thr=checkpoint.meta.get("score_thr"))
    return Resolution(cfg, ClassPlan(classes), checkpoint, trained_on_fields=fields)


def resolve_config(
    cfg: Config | Mapping[str, Any],
    training: bool = True,
    checkpoint: LoadedCheckpoint | None = None,
    device: torch.device | None = None,
) -> Resolution:
    """Return a copy of `cfg` in which what is unset is filled in from the data and the checkpoint.

    Args:
        training: take classes and anchors from the training data. Otherwise they are the
            checkpoint's, and no training data is read.
        checkpoint: the result of `load_starting_checkpoint`, if the caller has it already.
        device: determines the data loader's `num_workers`; the CPU by default.
    """
    cfg = copy_config(cfg)
    _fill_runtime(cfg)
    data_settings.fill_data_roots(cfg)
    checkpoint = checkpoint or load_starting_checkpoint(cfg)
    if training:
        resolution = _resolve_for_training(cfg, checkpoint, device or torch.device("cpu"))
    else:
        resolution = _resolve_for_evaluation(cfg, checkpoint)
    data_settings.fill_input_size(cfg)
    model_settings.fill_pad_size_divisor(cfg)
    model_settings.fill_tta_settings(cfg)
    for metric in find_drone_metrics(cfg):
        fill_unset(metric, model_classes=resolution.class_plan.classes or None)
    if training:
        check_storable(cfg)
    return resolution


def load_resolved_config(
    name: str,
    options: Sequence[str] = (),
    data_root: str | Sequence[str] | None = None,
    data_options: Mapping[str, Any] | None = None,
    checkpoint: str | Path | None = None,
    training: bool = True,
) -> Config:
    """Load a file or a packaged config and resolve it, without building a runner."""
    settings = {"data_root": data_root, "data_options": data_options, "load_from": checkpoint}
    return resolve_config(load_config(name, options, settings), training).cfg
