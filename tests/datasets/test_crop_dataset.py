from pathlib import Path

import numpy as np
import pytest
import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmengine.config import Config
from torch.utils.data import DataLoader

from dtd_yolo.datasets import collate_crops
from dtd_yolo.datasets.crop_dataset import DEFAULT_PASTES_PER_CROP, MOVED_KEYS
from dtd_yolo.datasets.structures import CropRequest, PasteRequest
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.resources import find_config
from tests.datasets.helpers import (
    build_crop_dataset,
    build_dataset,
    build_sampler,
    load_crops,
    load_packaged_config,
    write_coco_dataset,
)
from tests.engine.tiny_runs import (
    TINY_MODEL_OPTIONS,
    build_tiny_arguments,
    fill_disk_at_epoch,
    read_checkpoint,
)
from tests.helpers import write_file

MMDET_TRANSFORMS = [
    {"type": "RandomFlip", "prob": 0.5},
    {"type": "PhotoMetricDistortion"},
    {"type": "YOLOXHSVRandomAug"},
    {"type": "RandomAffine"},
    {"type": "CutOut", "n_holes": 2, "cutout_shape": (8, 8)},
    {"type": "RandomChoiceResize", "scales": [(64, 64), (96, 96)]},
    {"type": "RandomCrop", "crop_size": (48, 48)},
]
RANDOM_TRANSFORMS = [
    {"type": "RandomCloud", "prob": 1},
    {"type": "RandomCopyPaste"},
    {"type": "RandomHorizontalFlip", "prob": 0.5},
    {"type": "RandomTextOverlay", "prob": 1},
    {"type": "ColorJitter", "strength": 0.4},
]


@pytest.fixture(scope="module")
def train_dataloader():
    return load_packaged_config("dtd-fast").train_dataloader


def collate_inputs(dataset):
    return collate_crops(load_crops(dataset, pastes=1))["inputs"]


def write_config(name, *inserted_steps):
    text = f"""
_base_ = [{str(find_config("dtd-fast"))!r}]
_base_.train_dataloader.dataset.pipeline[1:1] = {list(inserted_steps)!r}
"""
    return write_file(Path(name), text)


def test_train_configured_pipeline_transforms_every_crop(dtd, monkeypatch):
    shapes = []

    class ShapeRecorder(BaseTransform):
        def transform(self, results):
            shapes.append(results["img"].shape)
            return results

    monkeypatch.setitem(TRANSFORMS.module_dict, "ShapeRecorder", ShapeRecorder)
    steps = {"type": "Resize", "scale": (96, 96)}, {"type": "ShapeRecorder"}
    options = *TINY_MODEL_OPTIONS, "train_dataloader.batch_size=2"
    dtd(*build_tiny_arguments("run", *options, config=write_config("config.py", *steps)))
    assert shapes == [(96, 96, 3)] * 6


def test_train_mmdet_transforms_and_mining_resume_to_same_weights(dtd):
    config = write_config("config.py", {"type": "RandomAffine"}, {"type": "PhotoMetricDistortion"})
    options = *TINY_MODEL_OPTIONS, "default_hooks.mining.min_score=0.001"
    complete_run, resumed_run = (
        build_tiny_arguments(work_dir, *options, "--resume", config=config, epochs=3)
        for work_dir in ("complete", "resumed")
    )
    dtd(*complete_run)
    with fill_disk_at_epoch(3):
        dtd(*resumed_run)
    assert "Resuming after epoch 2" in dtd(*resumed_run).err
    expected = read_checkpoint("complete/last.pth")
    actual = read_checkpoint("resumed/last.pth")
    assert len(expected["hard_negatives"]["scores"])
    for key in ("state_dict", "hard_negatives"):
        torch.testing.assert_close(actual[key], expected[key], rtol=0, atol=0)


@pytest.mark.parametrize("key", MOVED_KEYS)
def test_crop_dataset_moved_key_is_refused_with_working_replacement(key, train_dataloader):
    with pytest.raises(UserError, match=f"dataset.{key} is now") as error:
        build_dataset(train_dataloader.dataset, **{key: 0.75})
    _, index, argument = str(error.value).partition("pipeline")[2].split("=")[0].split(".")
    step = train_dataloader.dataset.pipeline[int(index)]
    assert step.type == MOVED_KEYS[key][0]
    assert argument in step


def test_shipped_config_changes_only_its_own_steps(train_dataloader):
    pipeline = load_packaged_config("dtd-fast-shipped").train_dataloader.dataset.pipeline
    assert [step for step in pipeline if step not in train_dataloader.dataset.pipeline] == [
        {"type": "RandomCloud", "prob": 0.25},
        {"type": "RandomCopyPaste", "brightness_prob": 0.4},
        {"type": "ColorJitter", "strength": 0.35},
    ]


def test_crop_dataset_cfg_option_changes_one_step(train_dataloader, synthetic_dataset):
    cfg = Config({"dataset": train_dataloader.dataset.to_dict()})
    default_inputs = collate_inputs(build_dataset(cfg.dataset, data_root=synthetic_dataset))
    cfg.merge_from_dict({"dataset.pipeline.5.strength": 0})
    inputs = collate_inputs(build_dataset(cfg.dataset, data_root=synthetic_dataset))
    assert (inputs != default_inputs).flatten(1).any(1).all()


@pytest.mark.parametrize("transform", MMDET_TRANSFORMS, ids=lambda transform: transform["type"])
def test_crop_dataset_mmdet_transform_takes_effect_reproducibly(transform, synthetic_dataset):
    dataset = build_crop_dataset(synthetic_dataset, transform, *RANDOM_TRANSFORMS)
    np.random.seed(1)
    inputs = collate_inputs(dataset)
    np.random.seed(2)
    assert torch.equal(inputs, collate_inputs(dataset))
    baseline = build_crop_dataset(synthetic_dataset, *RANDOM_TRANSFORMS)
    assert not torch.equal(inputs, collate_inputs(baseline))


def test_crop_dataset_mmdet_transform_leaves_global_generator_unchanged(synthetic_dataset):
    dataset = build_crop_dataset(synthetic_dataset, {"type": "RandomAffine"})
    np.random.seed(1)
    load_crops(dataset)
    assert np.random.random() == np.random.RandomState(1).random()


def test_crop_dataset_worker_process_gives_same_batch(synthetic_dataset):
    dataset = build_crop_dataset(synthetic_dataset, {"type": "RandomAffine"}, *RANDOM_TRANSFORMS)
    sampler = build_sampler(dataset, pastes=1, preload=True)
    (batch,) = DataLoader(dataset, batch_sampler=sampler, collate_fn=collate_crops, num_workers=1)
    assert torch.equal(batch["inputs"], collate_inputs(dataset))


def test_crop_dataset_dropped_box_keeps_loose_and_ignored_flags_aligned(tmp_path):
    instances = [([4, 4, 8, 8], 0, False), ([20, 20, 40, 36], 1, False), ([4, 80, 24, 99], 0, True)]
    data_root = write_coco_dataset(tmp_path, [instances], size=(128, 128))
    dataset = build_crop_dataset(
        data_root,
        {"type": "RandomCopyPaste"},
        {"type": "FilterAnnotations", "min_gt_bbox_wh": (5, 5)},
        data_options={"loose": [data_root]},
    )
    request = CropRequest(0, None, (1, 1), 128, 1, (PasteRequest(0, 1, (1, 1)),))
    data_sample = dataset[request]["data_samples"]
    assert data_sample.gt_instances.bboxes[0].tolist() == [20, 20, 40, 36]
    assert data_sample.gt_instances.loose.tolist() == [True, False]
    assert data_sample.ignored_instances.bboxes.tolist() == [[4, 80, 24, 99]]


def test_crop_dataset_rejected_crop_is_replaced_reproducibly(synthetic_dataset):
    def reject_background(results):
        return results if len(results["gt_bboxes"]) else None

    dataset = build_crop_dataset(synthetic_dataset, reject_background)
    crops = load_crops(dataset, crop_size=64, object_share=0)
    repeated_crops = load_crops(dataset, crop_size=64, object_share=0)
    for crop, repeated_crop in zip(crops, repeated_crops, strict=True):
        data_sample = crop["data_samples"]
        assert len(data_sample.gt_instances) or "ignored_instances" in data_sample
        assert torch.equal(crop["inputs"], repeated_crop["inputs"])


def test_crop_dataset_every_crop_rejected_raises(synthetic_dataset):
    dataset = build_crop_dataset(synthetic_dataset, lambda results: None, max_refetch=3)
    with pytest.raises(UserError, match="None for 4 consecutive crops"):
        load_crops(dataset)


def test_crop_dataset_cached_mosaic_shares_frame_cache(synthetic_dataset):
    dataset = build_crop_dataset(synthetic_dataset, {"type": "CachedMosaic", "img_scale": (64, 64)})
    load_crops(dataset, crop_size=64)
    assert dataset.pipeline.transforms[1].results_cache[0]["frame_cache"] is dataset.frame_cache


def test_crop_dataset_pack_det_inputs_gives_same_batch(synthetic_dataset):
    expected, actual = (
        collate_crops(load_crops(build_crop_dataset(synthetic_dataset, packer=packer)))
        for packer in ("PackCropInputs", "PackDetInputs")
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_crop_dataset_pack_det_inputs_with_loose_data_is_refused(synthetic_dataset):
    data_options = {"loose": [str(synthetic_dataset)]}
    with pytest.raises(UserError, match="end the pipeline with PackCropInputs"):
        build_crop_dataset(synthetic_dataset, packer="PackDetInputs", data_options=data_options)[0]


@pytest.mark.parametrize("types", [[], ["LoadImageFromFile"], ["LoadCrop", "LoadAnnotations"]])
def test_crop_dataset_wrong_loader_is_refused(types, train_dataloader):
    pipeline = [{"type": name} for name in types]
    with pytest.raises(UserError, match="must start with LoadCrop"):
        build_dataset(train_dataloader.dataset, pipeline=pipeline, lazy_init=True)


@pytest.mark.parametrize("serialize_data", [False, True])
def test_crop_dataset_iteration_gives_training_crop_of_each_frame(
    serialize_data, train_dataloader, synthetic_dataset
):
    np.random.seed(0)
    dataset = build_dataset(
        train_dataloader.dataset,
        data_root=synthetic_dataset,
        indices=12,
        serialize_data=serialize_data,
    )
    crops = list(dataset)
    assert [crop["data_samples"].img_path for crop in crops] == [
        dataset.get_data_info(index)["img_path"] for index in range(12)
    ]
    assert {crop["inputs"].shape for crop in crops} == {(3, 128, 128)}
    assert sum(len(crop["data_samples"].gt_instances) for crop in crops) >= 12
    assert train_dataloader.batch_sampler.pastes == DEFAULT_PASTES_PER_CROP


def test_crop_dataset_subset_crops_only_its_frames(synthetic_dataset):
    dataset = build_crop_dataset(synthetic_dataset)
    expected_path = dataset[5]["data_samples"].img_path
    assert dataset.get_subset([5])[0]["data_samples"].img_path == expected_path
    assert len(dataset.frame_cache.samples) == len(dataset)
