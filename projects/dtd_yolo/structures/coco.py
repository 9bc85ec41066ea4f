"""COCO JSON records. Category ids start at 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dtd_yolo.structures.bbox import get_box_sizes


def build_coco_categories(classes: Sequence[str]) -> list[dict[str, Any]]:
    return [{"id": category_id, "name": name} for category_id, name in enumerate(classes, 1)]


def build_coco_objects(
    image_id: int, boxes: np.ndarray, class_ids: np.ndarray, decimals: int = 4
) -> list[dict[str, Any]]:
    """Return the fields common to annotations and results, for (N, 4) boxes and (N,) classes."""
    boxes = boxes.astype(float)
    xywh_boxes = np.hstack([boxes[:, :2], get_box_sizes(boxes)]).round(decimals)
    return [
        {"image_id": image_id, "category_id": class_id + 1, "bbox": bbox}
        for bbox, class_id in zip(xywh_boxes.tolist(), class_ids.tolist(), strict=True)
    ]
