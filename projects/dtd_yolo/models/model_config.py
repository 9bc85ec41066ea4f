"""Edits to the `model` section of a config."""

import copy
import inspect
from typing import Any

from mmdet.models import SingleStageDetector
from mmdet.registry import MODELS, TASK_UTILS

from dtd_yolo.models.dense_heads.dtd_head import DEFAULT_ASSIGNER, DTDHead
from dtd_yolo.utils.config_tree import iter_config_dicts

DETECTION_LIMIT_KEYS = ("max_per_img", "max_looks", "static_looks")
# Some proposals are background, so the RoI head needs more of them than there are objects.
PROPOSALS_PER_OBJECT = 1.2


def _get_component_class(section: dict[str, Any] | None) -> Any:
    name = (section or {}).get("type")
    return (MODELS.get(name) or TASK_UTILS.get(name)) if isinstance(name, str) else name


def _has_dtd_head(model_cfg: dict[str, Any]) -> bool:
    head_class = _get_component_class(model_cfg.get("bbox_head"))
    return isinstance(head_class, type) and issubclass(head_class, DTDHead)


def select_dtd_detector(model_cfg: dict[str, Any]) -> None:
    """Replace a `SingleStageDetector` around a `DTDHead` by the equivalent `DTDDetector`."""
    if _get_component_class(model_cfg) is SingleStageDetector and _has_dtd_head(model_cfg):
        model_cfg["type"] = "DTDDetector"


def set_detection_limits(model_cfg: dict[str, Any], max_objects: int) -> None:
    test_cfg = model_cfg["test_cfg"]
    test_cfg["max_per_img"] = max_objects
    if "max_looks" in test_cfg:
        max_proposals = max(test_cfg["min_looks"], round(PROPOSALS_PER_OBJECT * max_objects))
        test_cfg.update(max_looks=max_proposals, static_looks=max_proposals)


def normalize_model_config(model_cfg: dict[str, Any]) -> dict[str, Any]:
    """Return a copy that is equal for two configs if one can resume the other's run.

    Constructor defaults are filled in, and the detection limits, which may differ, are removed.
    """
    model_cfg = copy.deepcopy(model_cfg)
    select_dtd_detector(model_cfg)
    if _has_dtd_head(model_cfg):
        train_cfg = model_cfg.get("train_cfg") or {}
        model_cfg["train_cfg"] = {"assigner": dict(DEFAULT_ASSIGNER), **train_cfg}
    for key in DETECTION_LIMIT_KEYS:
        (model_cfg.get("test_cfg") or {}).pop(key, None)
    for section in iter_config_dicts(model_cfg):
        if component_class := _get_component_class(section):
            for name, parameter in inspect.signature(component_class).parameters.items():
                if parameter.default is not parameter.empty:
                    section.setdefault(name, copy.deepcopy(parameter.default))
    return model_cfg
