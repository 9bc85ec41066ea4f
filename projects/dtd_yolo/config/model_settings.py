"""Filling in and checking the parts of a model that depend on the data or on a checkpoint."""

import math
from pathlib import Path
from typing import Any

from mmdet.models import DeformableDETR, DetDataPreprocessor
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.config import Config
from mmengine.dist import broadcast_object_list, is_main_process

from dtd_yolo.config.sections import (
    builds_subclass,
    fill_unset,
    find_crop_samplers,
    get_detector_config,
    iter_key_paths,
)
from dtd_yolo.data.anchors import collect_box_sizes, fit_anchors, read_anchor_file
from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.models import DTDHead, FramePreprocessor, KMeansAnchorGenerator
from dtd_yolo.models.task_modules.kmeans_anchor_generator import DEFAULT_NUM_BASE_PRIORS
from dtd_yolo.utils.errors import UserError

COCO_NUM_CLASSES = 80
PAD_SIZE_DIVISOR = 32
# The stride of the first stage of ResNet and Swin.
FIRST_STAGE_STRIDE = 4


def get_input_size(cfg: Any) -> tuple[int, int] | None:
    return (get_detector_config(cfg).get("data_preprocessor") or {}).get("input_size")


def has_dtd_head(cfg: Config) -> bool:
    """Return whether the detector has a `DTDHead` and a `FramePreprocessor`."""
    model_cfg = get_detector_config(cfg)
    has_head = builds_subclass(model_cfg.get("bbox_head"), MODELS, DTDHead)
    preprocessor = model_cfg.get("data_preprocessor")
    return has_head and builds_subclass(preprocessor, MODELS, FramePreprocessor)


def find_class_counts(cfg: Config) -> dict[str, dict]:
    """Return the sections with a `num_classes` by dotted key, except a proposal network's."""
    return {
        f"{key}.num_classes": section
        for key, section in iter_key_paths({"model": get_detector_config(cfg)})
        if isinstance(section, dict) and "num_classes" in section and "rpn_head" not in key
    }


def set_num_classes(cfg: Config, num_classes: int) -> None:
    """Set each `num_classes` that is None, or the 80 that MMDetection's configs come with."""
    for key, section in find_class_counts(cfg).items():
        if section["num_classes"] not in (None, COCO_NUM_CLASSES, num_classes):
            raise UserError(
                f"{key} is {section['num_classes']}, but the data and the checkpoint give"
                f" {num_classes}; set it to None, or change the classes with --ignore or --rename"
            )
        section["num_classes"] = num_classes


def inherit_input_size(cfg: Config, stored_config: dict[str, Any]) -> None:
    preprocessor = get_detector_config(cfg).get("data_preprocessor")
    if builds_subclass(preprocessor, MODELS, FramePreprocessor):
        fill_unset(preprocessor, input_size=get_input_size(stored_config))


def _find_anchor_generators(cfg: Any) -> dict[str, dict]:
    return {
        key: section
        for key, section in iter_key_paths(get_detector_config(cfg))
        if builds_subclass(section, TASK_UTILS, KMeansAnchorGenerator)
    }


def _count_anchors(generator: dict) -> int:
    return len(generator["strides"]) * generator.get("num_base_priors", DEFAULT_NUM_BASE_PRIORS)


def _get_stored_anchors(stored_config: dict[str, Any], key: str, generator: dict) -> Any:
    """Return the sizes of the checkpoint's generator at `key`, if they fit `generator`."""
    stored = dict(iter_key_paths(get_detector_config(stored_config))).get(key) or {}
    base_sizes = stored.get("base_sizes") or ()
    sizes = stored.get("anchor_sizes") or [
        size for level in base_sizes if isinstance(level, list | tuple) for size in level
    ]
    return [list(size) for size in sizes] if len(sizes) == _count_anchors(generator) else None


def has_explicit_anchors(cfg: Config) -> bool:
    """Return whether the config gives a `KMeansAnchorGenerator` its sizes, inline or in a file."""
    generators = _find_anchor_generators(cfg).values()
    return any(section.get("anchor_file") or section.get("anchor_sizes") for section in generators)


def _fit_anchors_on_main_process(cfg: Config, data: AnnotatedDataset, count: int) -> Any:
    anchors: list[Any] = [None]
    if is_main_process():
        box_sizes = collect_box_sizes(data.get_split("train"), get_input_size(cfg))
        anchors = [fit_anchors(box_sizes, count).tolist()]
    broadcast_object_list(anchors)
    return anchors[0]


def resolve_anchors(
    cfg: Config, data: AnnotatedDataset | None, stored_config: dict[str, Any], is_new_run: bool
) -> None:
    """Write `anchor_sizes` into the config, so that a checkpoint needs no anchor file.

    They come from `anchor_file`, else the checkpoint, else K-means++ on `data`. Only a new run may
    give other anchors than its checkpoint's.
    """
    for key, generator in _find_anchor_generators(cfg).items():
        stored_sizes = _get_stored_anchors(stored_config, key, generator)
        if anchor_file := generator.pop("anchor_file", None):
            if generator.get("anchor_sizes"):
                raise UserError(f"model.{key} sets both anchor_file and anchor_sizes; give one")
            if is_new_run or not stored_sizes or Path(anchor_file).exists():
                generator["anchor_sizes"] = read_anchor_file(Path(anchor_file)).tolist()
        fill_unset(generator, anchor_sizes=stored_sizes)
        if data is not None and not generator.get("anchor_sizes"):
            count = _count_anchors(generator)
            generator["anchor_sizes"] = _fit_anchors_on_main_process(cfg, data, count)
        if stored_sizes and not is_new_run:
            sizes = [list(size) for size in generator["anchor_sizes"]]
            if sorted(sizes) != sorted(stored_sizes):
                raise UserError(
                    f"model.{key} has the anchors {sizes}, but the checkpoint was trained with"
                    f" {stored_sizes}; unset anchor_file and anchor_sizes"
                )


def fill_pad_size_divisor(cfg: Config) -> None:
    """Pad whole frames for a model that trains on crops, so that its strides stay exact."""
    preprocessor = get_detector_config(cfg).get("data_preprocessor")
    if find_crop_samplers(cfg) and builds_subclass(preprocessor, MODELS, DetDataPreprocessor):
        fill_unset(preprocessor, pad_size_divisor=PAD_SIZE_DIVISOR)


def check_query_count(cfg: Config, num_classes: int) -> None:
    """Refuse a two-stage DETR, such as DINO, that selects more queries than a crop has features."""
    model_cfg = get_detector_config(cfg)
    if not builds_subclass(model_cfg, MODELS, DeformableDETR) or not model_cfg.get("as_two_stage"):
        return
    num_queries = model_cfg.get("num_queries", 100)
    first_stride = FIRST_STAGE_STRIDE * 2 ** min(model_cfg.backbone.get("out_indices", [0]))
    strides = [first_stride * 2**level for level in range(model_cfg.get("num_feature_levels", 4))]
    for crop_size in (sampler.get("crop_size") for sampler in find_crop_samplers(cfg)):
        if not crop_size:
            continue
        num_features = sum(math.ceil(crop_size / stride) ** 2 for stride in strides)
        if num_queries > num_features:
            raise UserError(
                f"model.num_queries is {num_queries}, but a {crop_size} px crop has only"
                f" {num_features} feature positions to select them from; lower it, or raise"
                " train_dataloader.batch_sampler.crop_size"
            )
    max_per_img = (model_cfg.get("test_cfg") or {}).get("max_per_img", 0)
    if max_per_img > num_queries * num_classes:
        raise UserError(
            f"model.test_cfg.max_per_img is {max_per_img}, but {num_queries} queries of"
            f" {num_classes} classes give only {num_queries * num_classes} detections; lower it"
        )


def fill_tta_settings(cfg: Config) -> None:
    """Merge the views of test-time augmentation with the detector's own NMS and limit."""
    model_cfg = get_detector_config(cfg)
    if model_cfg is cfg.model or cfg.model.get("tta_cfg"):
        return
    tta_cfg = {"nms": {"type": "nms", "iou_threshold": 0.5}, "max_per_img": 100}
    test_cfg = model_cfg.get("test_cfg") or {}
    test_cfg = test_cfg.get("rcnn", test_cfg)
    tta_cfg |= {key: test_cfg[key] for key in tta_cfg if test_cfg.get(key)}
    cfg.model.tta_cfg = tta_cfg
