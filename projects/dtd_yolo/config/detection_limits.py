"""Lowering the limits on objects in a frame during training."""

from typing import Any

from mmengine.config import ConfigDict

from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.models import DTDHead
from dtd_yolo.models.model_config import DETECTION_LIMIT_KEYS

MIN_LIMIT = 100
LIMIT_PER_OBJECT = 2


def lower_detection_limits(model: Any, data: AnnotatedDataset) -> None:
    """Fit the limits to `data` for validation and mining. The stored config is unchanged.

    A half-trained model fills any limit with false positives, and each one costs time.
    """
    if not isinstance(getattr(model, "bbox_head", None), DTDHead):
        return
    max_objects = max(len(sample.boxes) for sample in data.get_split("all"))
    for module in model.modules():
        if test_cfg := getattr(module, "test_cfg", None):
            limit = max(MIN_LIMIT, LIMIT_PER_OBJECT * max_objects, test_cfg.get("min_looks", 0))
            keys = test_cfg.keys() & DETECTION_LIMIT_KEYS
            module.test_cfg = ConfigDict(
                {**test_cfg, **{key: min(limit, test_cfg[key]) for key in keys}}
            )
