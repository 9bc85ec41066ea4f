"""Testing a checkpoint with `DTDRunner`, as MMDetection's `tools/test.py` does."""

from tempfile import TemporaryDirectory
from typing import Any

from mmengine.config import Config

from dtd_yolo.apis.evaluation_request import EvaluationRequest, EvaluationResult
from dtd_yolo.checkpoint.metadata import LoadedCheckpoint
from dtd_yolo.config.adaptation import read_base_config, replace_datasets
from dtd_yolo.config.data_settings import disable_validation, reset_resolved_settings
from dtd_yolo.config.loading import override_config, parse_options, read_config
from dtd_yolo.config.sections import (
    fill_unset,
    find_datasets,
    find_drone_metrics,
    find_frame_datasets,
)
from dtd_yolo.data.history import select_data, to_directory_list
from dtd_yolo.engine.prediction_dump import DumpPredictions
from dtd_yolo.engine.runner import get_runner_class
from dtd_yolo.training import DroneMetric
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import check_outside_data_directories

# The unflipped view is first, because the merged sample keeps the first view's ground truth.
FLIP_VIEWS = [{"type": "RandomFlip", "prob": 0.0}, {"type": "RandomFlip", "prob": 1.0}]
FLIP_META_KEYS = ("flip", "flip_direction")


def _restore_config(checkpoint: LoadedCheckpoint) -> Config:
    """Return the stored config with the default runtime, since its own may name a user's code."""
    if "model" not in checkpoint.config:
        raise UserError(f"{checkpoint.path} does not hold its config; give CONFIG before it")
    cfg = Config(checkpoint.config)
    reset_resolved_settings(cfg)
    runtime = read_base_config("runtime")
    cfg.default_hooks = runtime.default_hooks
    cfg.visualizer = runtime.visualizer
    cfg.experiment_name = None
    cfg.update(runner_type=None, custom_hooks=None, work_dir=None, device=None, launcher="none")
    if find_frame_datasets(cfg):
        cfg.data_options = None  # They are inherited only where they apply to the tested data.
    return cfg


def _select_test_data(cfg: Config, request: EvaluationRequest, trained_with: dict) -> None:
    """Set the defaults for the data and the split, which flags and options then override."""
    roots = request.data_root or parse_options(request.options).get("data_root")
    if not find_frame_datasets(trained_with):
        trained_with = {}
    if not find_frame_datasets(cfg):
        if not roots and not trained_with:
            return
        replace_datasets(cfg)
    reset_resolved_settings(cfg)
    cfg.update(select_data(cfg.to_dict(), roots, {}, trained_with))
    if split := request.get_default_split(trained_with):
        for dataset in find_frame_datasets(cfg, "test"):
            dataset["split"] = split


def _set_split(cfg: Config, request: EvaluationRequest) -> None:
    if not (datasets := find_frame_datasets(cfg, "test")):
        raise UserError("--split needs --data, or a FrameDataset in test_dataloader")
    for key, value in parse_options(request.options).items():
        if key.startswith("test_dataloader.") and key.endswith(".split") and value != request.split:
            raise UserError(f"--split is {request.split}, but --cfg-options sets {key}={value}")
    for dataset in datasets:
        dataset["split"] = request.split


def _enable_tta(cfg: Config) -> None:
    """Wrap the model in `tta_model`. Without a `tta_pipeline`, add flips to the test pipeline."""
    for dataset in find_datasets(cfg, "test"):
        *transforms, packer = dataset["pipeline"]
        if "meta_keys" in packer:
            packer["meta_keys"] = (*packer["meta_keys"], *FLIP_META_KEYS)
        flip_transform = {"type": "TestTimeAug", "transforms": [FLIP_VIEWS, [packer]]}
        dataset["pipeline"] = cfg.get("tta_pipeline") or [*transforms, flip_transform]
    tta_model = cfg.get("tta_model") or read_base_config("runtime").tta_model
    cfg.model = {**tta_model, "module": cfg.model}


def _enable_drawing(cfg: Config, request: EvaluationRequest) -> None:
    """Draw through MMDetection's hook, for a config without `DroneMetric`."""
    if not (hook := cfg.default_hooks.get("visualization")):
        raise UserError("--show-dir needs a DroneMetric, or default_hooks.visualization")
    hook.update(draw=True, test_out_dir=str(request.show_dir and request.show_dir.absolute()))


def _load_test_config(request: EvaluationRequest) -> tuple[Config, LoadedCheckpoint]:
    # The config is read first, because it imports the modules that the checkpoint may name.
    cfg = read_config(request.config) if request.config else None
    checkpoint = LoadedCheckpoint.from_path(request.model)
    cfg = _restore_config(checkpoint) if cfg is None else cfg
    _select_test_data(cfg, request, checkpoint.config)
    if not cfg.get("test_dataloader") or not cfg.get("test_evaluator"):
        raise UserError("this config has no test_dataloader or no test_evaluator; give --data DIR")
    settings: dict[str, Any] = {
        "data_root": request.data_root,
        "data_options": request.data_options,
        "device": request.device,
        "launcher": request.launcher,
        "load_from": checkpoint.path,
        "resume": False,
        "work_dir": request.work_dir,
    }
    override_config(cfg, request.options, settings)
    disable_validation(cfg)
    if request.split:
        _set_split(cfg, request)
    if request.tta:
        _enable_tta(cfg)
    if request.show_dir and not find_drone_metrics(cfg, "test"):
        _enable_drawing(cfg, request)
    for path in filter(None, (request.show_dir, request.out, request.work_dir)):
        for dataset in find_frame_datasets(cfg, "test"):
            roots = dataset.get("data_root") or cfg.data_root
            check_outside_data_directories(path, to_directory_list(roots))
    return cfg, checkpoint


def evaluate_checkpoint(request: EvaluationRequest) -> EvaluationResult | None:
    cfg, checkpoint = _load_test_config(request)
    with TemporaryDirectory() as temporary_directory:
        cfg.work_dir = cfg.get("work_dir") or temporary_directory
        fill_unset(cfg, console_log_level="ERROR")
        runner = get_runner_class(cfg).from_cfg(cfg, training=False, checkpoint=checkpoint)
        if request.out:
            classes = runner.resolution.class_plan.classes
            runner.test_evaluator.metrics.append(DumpPredictions(request.out, classes))
        values = runner.test()
    if runner.rank != 0:
        return None
    split = next((dataset["split"] for dataset in find_frame_datasets(cfg, "test")), None)
    trained_on_fields = runner.resolution.trained_on_fields
    for metric in runner.test_evaluator.metrics:
        if isinstance(metric, DroneMetric):
            prefix = f"{metric.prefix}/"
            other_metrics = {
                key: value for key, value in values.items() if not key.startswith(prefix)
            }
            score_thr = values[prefix + "score_thr"]
            return EvaluationResult(
                split, metric.evaluation, score_thr, trained_on_fields, other_metrics
            )
    return EvaluationResult(split, None, None, trained_on_fields, values)
