"""Filling in a config's datasets, data loaders and metrics."""

import os
from typing import Any

import torch
from mmdet.registry import DATASETS, TRANSFORMS
from mmengine.config import Config

from dtd_yolo.config.data_sources import DataReader, check_has_boxes
from dtd_yolo.config.model_settings import get_input_size, has_dtd_head
from dtd_yolo.config.sections import (
    MODES,
    builds_subclass,
    fill_unset,
    find_crop_samplers,
    find_drone_metrics,
    find_frame_datasets,
    find_sections,
)
from dtd_yolo.data.digests import TrainedImages
from dtd_yolo.data.history import to_absolute_paths
from dtd_yolo.datasets import CropDataset, MosaicAffine
from dtd_yolo.utils.concurrency import get_cpu_count
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console

MAX_WORKERS = 12


def _find_input_size_readers(cfg: Config) -> list[dict]:
    loaders = [cfg.get(f"{mode}_dataloader") for mode in MODES]
    crop_datasets = find_sections(loaders, DATASETS, CropDataset)
    return crop_datasets + find_sections(loaders, TRANSFORMS, MosaicAffine)


def fill_data_roots(cfg: Config) -> None:
    """Give `data_root` and `data_options` to each `FrameDataset` that has none of its own."""
    if not (datasets := find_frame_datasets(cfg)):
        return
    cfg.data_root = to_absolute_paths(cfg.get("data_root")) or None
    for dataset in datasets:
        fill_unset(dataset, data_root=cfg.data_root, data_options=cfg.get("data_options"))
        dataset["data_root"] = to_absolute_paths(dataset.get("data_root")) or None
    if cfg.data_root and all(dataset["data_root"] != cfg.data_root for dataset in datasets):
        raise UserError(f"nothing reads data_root={cfg.data_root}: each dataset sets its own")


def fill_input_size(cfg: Config) -> None:
    for section in _find_input_size_readers(cfg):
        fill_unset(section, input_size=get_input_size(cfg))


def fill_train_dataloader(cfg: Config, device: torch.device) -> None:
    """Fill in the settings that depend on the device and the model."""
    loader = cfg.train_dataloader
    is_cuda = device.type == "cuda"
    if loader.get("num_workers", 0) is None:
        # On a CPU, a worker would only take a core from the network.
        spare_cores = get_cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1
        loader.num_workers = max(0, min(spare_cores, MAX_WORKERS)) if is_cuda else 0
    fill_unset(loader, pin_memory=is_cuda)
    for sampler in find_crop_samplers(cfg):
        fill_unset(sampler, preload=loader.get("num_workers", 0) > 0)
    if builds_subclass(loader.dataset, DATASETS, CropDataset) and has_dtd_head(cfg):
        fill_unset(loader, collate_fn={"type": "collate_crops"})


def disable_validation(cfg: Config) -> None:
    cfg.update(val_dataloader=None, val_evaluator=None, val_cfg=None)


def _exclude_samples(dataset: dict, samples: Any) -> None:
    if paths := [str(sample.path) for sample in samples]:
        dataset["exclude_paths"] = sorted({*paths, *(dataset.get("exclude_paths") or ())})


def resolve_validation(
    cfg: Config, reader: DataReader, trained_images: TrainedImages, training: bool
) -> None:
    """Exclude trained-on images from validation, and disable it if no box remains.

    The paper's splits take `val` from `train` by definition, and those images stay.
    """
    for dataset in find_frame_datasets(cfg, "val"):
        data = reader.read(dataset)
        if dataset["split"] == "val" and "val" not in data.splits:
            disable_validation(cfg)
            return
        samples = data.get_split(dataset["split"])
        if training:
            check_has_boxes(samples, dataset["split"])
        train_samples = set(data.splits.get("train", ()))
        held_out = (sample for sample in samples if sample not in train_samples)
        if not (trained_samples := trained_images.find_samples(held_out)):
            continue
        console.print(
            f"Left out of val, because the model is trained on them: {len(trained_samples):,} of"
            f" {len(samples):,} images, such as {trained_samples[0].name}"
        )
        _exclude_samples(dataset, trained_samples)
        if not any(len(sample.boxes) for sample in set(samples) - set(trained_samples)):
            console.print("No box is left in val, so this run is not validated")
            disable_validation(cfg)
            return


def exclude_trained_test_images(
    cfg: Config, reader: DataReader, trained_images: TrainedImages
) -> dict[str, Any]:
    """Exclude trained-on images from a held-out test split. Returns the report's fields on them."""
    fields: dict[str, Any] = {}
    for dataset in find_frame_datasets(cfg, "test"):
        samples = reader.read(dataset).get_split(dataset["split"])
        kept_samples, dataset_fields = trained_images.select_samples(samples, dataset["split"])
        _exclude_samples(dataset, set(samples) - set(kept_samples))
        dataset_fields["trained_on_images"] += fields.get("trained_on_images", 0)
        fields = dataset_fields
    return fields


def reset_resolved_settings(cfg: Config) -> None:
    """Unset what an earlier resolution copied into the datasets and metrics of `cfg`.

    A stored config or a `resolved_config.py` can then be given other data or another input size.
    """
    datasets = find_frame_datasets(cfg)
    data_root = cfg.get("data_root")
    if not data_root or all(dataset.get("data_root") != data_root for dataset in datasets):
        return
    for dataset in datasets:
        dataset.pop("exclude_paths", None)
        for key in ("data_root", "data_options"):
            if dataset.get(key) == cfg.get(key):
                dataset.pop(key, None)
    for section in _find_input_size_readers(cfg):
        if section.get("input_size") == get_input_size(cfg):
            section.pop("input_size", None)
    for sampler in find_crop_samplers(cfg):
        sampler.pop("preload", None)
    for metric in find_drone_metrics(cfg):
        metric.pop("model_classes", None)
        metric.pop("min_score_thr", None)
    cfg.experiment_name = None
