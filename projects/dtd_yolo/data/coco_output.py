"""Serialization of samples as a COCO data set."""

from collections.abc import Iterable, Sequence
from typing import Any

from dtd_yolo.data.structures import Sample
from dtd_yolo.structures.coco import build_coco_categories, build_coco_objects


def build_coco_annotations(objects: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add an `area` and an `id` to each object. pycocotools reads id 0 as "no match"."""
    return [
        {"id": annotation_id, **fields, "area": fields["bbox"][2] * fields["bbox"][3]}
        for annotation_id, fields in enumerate(objects, 1)
    ]


def build_coco_dataset(
    samples: Sequence[Sample], classes: Sequence[str], file_names: Sequence[str]
) -> dict[str, Any]:
    """Return the content of a COCO file. Image ids start at 1, and ignored boxes are crowds."""
    images = []
    objects = []
    for image_id, (sample, file_name) in enumerate(zip(samples, file_names, strict=True), 1):
        width, height = sample.size
        images.append({"id": image_id, "file_name": file_name, "width": width, "height": height})
        for fields in build_coco_objects(image_id, sample.boxes, sample.class_ids):
            objects.append(fields | {"iscrowd": 0})
        for fields in build_coco_objects(image_id, sample.ignored_boxes, sample.ignored_class_ids):
            objects.append(fields | {"iscrowd": 1})
    return {
        "info": {},
        "images": images,
        "annotations": build_coco_annotations(objects),
        "categories": build_coco_categories(classes),
    }
