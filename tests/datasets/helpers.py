"""Small datasets and `results` dicts for the tests of datasets, transforms and metrics."""

import json

import numpy as np
from mmdet.registry import DATASETS
from mmengine.config import Config
from mmengine.dataset import DefaultSampler
from mmengine.registry import DefaultScope

from dtd_yolo.datasets import CropBatchSampler
from dtd_yolo.utils.resources import find_config
from tests.helpers import write_file


def make_frame(boxes, size, background=0):
    """Return an image with a white rectangle at each box."""
    image = np.full((size[1], size[0], 3), background, np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    return image


def find_white_box(image):
    rows, columns = np.nonzero(image[..., 0] > 127)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def make_results(image, boxes=(), seed=0):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return {
        "img": image.copy(),
        "gt_bboxes": boxes,
        "gt_bboxes_labels": np.zeros(len(boxes), np.int64),
        "gt_ignore_flags": np.zeros(len(boxes), np.uint8),
        "rng": np.random.default_rng(seed),
    }


def write_coco_dataset(root, instances_per_image, size=(96, 64), classes=("drone", "bird")):
    """Write `0.png`, `1.png`, ... and `test.json`. An instance is (box, label, is_crowd)."""
    images = []
    annotations = []
    for image_id, instances in enumerate(instances_per_image):
        image = make_frame([box for box, _, _ in instances], size, background=image_id)
        write_file(root / f"{image_id}.png", image)
        images.append(
            {"id": image_id, "file_name": f"{image_id}.png", "width": size[0], "height": size[1]}
        )
        for (left, top, right, bottom), label, is_crowd in instances:
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": label + 1,
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top),
                "iscrowd": int(is_crowd),
            }
            annotations.append(annotation)
    categories = [{"id": label + 1, "name": name} for label, name in enumerate(classes)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    write_file(root / "test.json", json.dumps(content))
    return str(root)


def load_packaged_config(name):
    return Config.fromfile(find_config(name))


def build_dataset(dataset_cfg, **overrides):
    with DefaultScope.overwrite_default_scope("mmdet"):
        return DATASETS.build({**dataset_cfg, **overrides})


def build_crop_dataset(data_root, *transforms, packer="PackCropInputs", **arguments):
    pipeline = [{"type": "LoadCrop"}, *transforms, {"type": packer}]
    dataset_cfg = {"type": "CropDataset", "split": "all", "data_root": str(data_root)}
    return build_dataset(dataset_cfg, pipeline=pipeline, **arguments)


def build_sampler(dataset, batch_size=16, steps=1, **arguments):
    return CropBatchSampler(DefaultSampler(dataset, seed=0), batch_size, steps, **arguments)


def load_crops(dataset, **sampler_arguments):
    sampler = build_sampler(dataset, **sampler_arguments)
    return [dataset[request] for batch in sampler for request in batch]
