"""Conversion between a `Sample` and MMDetection's `data_info` dict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dtd_yolo.data.structures import Sample

# The keys that a metric needs, with the image's path and size, to restore the `Sample`.
GROUND_TRUTH_KEYS = ("instances", "loose", "scene", "clip_path", "frame_index")


def sample_to_data_info(sample: Sample) -> dict[str, Any]:
    boxes = np.concatenate([sample.boxes, sample.ignored_boxes]).tolist()
    labels = np.concatenate([sample.class_ids, sample.ignored_class_ids]).tolist()
    return {
        "img_path": str(sample.path),
        "width": sample.size[0],
        "height": sample.size[1],
        "instances": [
            {"bbox": box, "bbox_label": label, "ignore_flag": int(index >= len(sample.boxes))}
            for index, (box, label) in enumerate(zip(boxes, labels, strict=True))
        ],
        "loose": bool(sample.loose),
        "dataset_index": int(sample.dataset_index),
        "scene": int(sample.scene),
        "clip_path": sample.clip and str(sample.clip),
        "frame_index": sample.frame,
    }


def data_info_to_sample(data_info: Mapping[str, Any]) -> Sample:
    """Convert a `data_info` that has at least `img_path`, `width`, `height` and `instances`."""
    instances = data_info["instances"]
    boxes = np.array([instance["bbox"] for instance in instances], np.float32).reshape(-1, 4)
    labels = np.array([instance["bbox_label"] for instance in instances], np.int64)
    is_ignored = np.array([instance.get("ignore_flag", 0) for instance in instances], bool)
    clip_path = data_info.get("clip_path")
    return Sample(
        path=Path(data_info["img_path"]),
        size=(data_info["width"], data_info["height"]),
        boxes=boxes[~is_ignored],
        class_ids=labels[~is_ignored],
        ignored_boxes=boxes[is_ignored],
        ignored_class_ids=labels[is_ignored],
        loose=data_info.get("loose", False),
        dataset_index=data_info.get("dataset_index", 0),
        scene=data_info.get("scene", 0),
        clip=Path(clip_path) if clip_path else None,
        frame=data_info.get("frame_index"),
    )
