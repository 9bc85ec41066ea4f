"""Version 1 to 2: datasets, transforms, mining and metrics."""

from typing import Any

from dtd_yolo.checkpoint.migration.renaming import rename_keys, rename_types
from dtd_yolo.utils.config_tree import iter_config_dicts

TYPE_NAMES: dict[str, str] = {
    "FalseAlarmMiningHook": "HardNegativeMiningHook",
    "CropSampler": "CropBatchSampler",
    "PaperMosaic": "MosaicAffine",
    "flat_collate": "collate_crops",
}
LOAD_IMAGE = {"type": "LoadImageFromFile"}
RESIZE = {"type": "Resize", "scale_factor": 1.0}
# The packaged configs' pipeline, and that of the default model's checkpoint.
VERSION_1_TEST_PIPELINES = (
    [LOAD_IMAGE, RESIZE, {"type": "PackDetInputs"}],
    [LOAD_IMAGE, {"type": "PackDetInputs"}],
)


def migrate(config: dict[str, Any], checkpoint: dict[str, Any]) -> None:
    rename_types(config, TYPE_NAMES)
    for dataset in _find_sections(config, "CropDataset"):
        _migrate_crop_dataset(dataset)
    for split in ("val", "test"):
        _migrate_evaluation(config, split)
    if (rows := checkpoint.pop("false_alarms", None)) is not None:
        checkpoint["hard_negatives"] = {
            "frame_indices": rows[:, 0].long(),
            "boxes": rows[:, 1:5],
            "scores": rows[:, 5],
        }
    for key in ("log_scalars", "resumed_keys"):
        section = checkpoint.get("message_hub", {}).get(key, {})
        rename_keys(section, {"train/false_alarms": "train/hard_negatives"})


def _find_sections(node: Any, type_name: str) -> list[dict[str, Any]]:
    return [
        section
        for section in iter_config_dicts(node)
        if str(section.get("type")).rpartition(".")[2] == type_name
    ]


def _migrate_crop_dataset(dataset: dict[str, Any]) -> None:
    """List the steps that version 1 ran, in place of any `pipeline`, which it ignored."""
    if dataset.get("pipeline") and not dataset.keys() & {"clouds", "repaint", "captions", "colour"}:
        return
    dataset["pipeline"] = [
        {"type": "LoadCrop"},
        {"type": "RandomCloud", "prob": dataset.pop("clouds", 0.0)},
        {"type": "RandomCopyPaste", "brightness_prob": dataset.pop("repaint", 0.0)},
        {"type": "RandomHorizontalFlip", "prob": 0.5},
        {"type": "RandomTextOverlay", "prob": dataset.pop("captions", 0.0)},
        {"type": "ColorJitter", "strength": dataset.pop("colour", 0.4)},
        {"type": "PackCropInputs"},
    ]


def _migrate_evaluation(config: dict[str, Any], split: str) -> None:
    metrics = _find_sections(config.get(f"{split}_evaluator"), "DroneMetric")
    # Only version 1's metric has a `split`. A later config may have its pipeline by choice.
    if not any("split" in metric for metric in metrics):
        return
    for metric in metrics:
        for key in ("split", "data_root", "data_options"):
            metric.pop(key, None)
    for dataset in _find_sections(config.get(f"{split}_dataloader"), "FrameDataset"):
        if dataset.get("pipeline") in VERSION_1_TEST_PIPELINES:
            loaders = [LOAD_IMAGE, RESIZE, {"type": "LoadAnnotations", "box_type": None}]
            packer = {"type": "PackFrameInputs"}
            flips = [{"type": "RandomFlip", "prob": prob} for prob in (0.0, 1.0)]
            dataset["pipeline"] = [*loaders, packer]
            views = {"type": "TestTimeAug", "transforms": [flips, [packer]]}
            config.setdefault("tta_pipeline", [*loaders, views])
