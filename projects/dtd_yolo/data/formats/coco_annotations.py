"""Conversion of COCO annotations to objects with bounding boxes."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from dtd_yolo.data.annotations import Box, ObjectAnnotation
from dtd_yolo.data.fields import MAX_MAGNITUDE, parse_float, parse_floats, parse_xywh_box
from dtd_yolo.data.parsing import wrap_parse_errors
from dtd_yolo.data.shapes import enclose_rle, enclose_rotated_box, has_area, points_to_bbox
from dtd_yolo.data.validation_log import NO_BOX_REPAIR, POLYGON_REPAIR, SHAPE_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError

AREA_TOLERANCE = 0.01
# Detectron2's `BoxMode.XYWH_ABS`, as a number and as a name.
XYWH_MODES = (None, 1, "XYWH_ABS", "BoxMode.XYWH_ABS")


def normalize_id(value: Any) -> str:
    """Map 7, 7.0 and "7" to one id."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(value)
        if value.is_integer():
            value = int(value)
    return str(value)


def parse_objects(
    records: list[dict[str, Any]], class_names: dict[str, str], label_file: Path, log: ValidationLog
) -> list[ObjectAnnotation | None]:
    """Return one object per COCO annotation, or None, which is logged, if it has no geometry."""
    objects: list[ObjectAnnotation | None] = []
    corner_box_descriptions = []
    has_only_crowd_masks = all(_has_mask(record) and record.get("iscrowd") for record in records)
    for index, record in enumerate(records):
        location = f"{label_file}: annotations[{index}]"
        with wrap_parse_errors("a COCO annotation", location):
            obj = _parse_object(record, class_names, has_only_crowd_masks, location, log)
        if obj is None:
            objects.append(None)
            continue
        x1, y1, x2, y2 = obj.box
        area = record.get("area")
        is_confirmed = _matches_area(area, x2 - x1, y2 - y1)
        # Corners that were parsed as sizes have had the offset added to them.
        if not is_confirmed and _matches_area(area, x2 - 2 * x1, y2 - 2 * y1):
            corner_box_descriptions.append(
                f"{location}: bbox {record.get('bbox')} with area {area}"
            )
        if record.get("bbox"):
            obj = replace(obj, size_fields="confirmed" if is_confirmed else "unconfirmed")
        objects.append(obj)
    if records and not any(objects):
        raise UserError(f"{label_file}: annotations[0] and all others have no bbox or segmentation")
    # The area of a segmentation can match by chance, so a majority is required.
    if 2 * len(corner_box_descriptions) > len(records):
        raise UserError(
            f"{corner_box_descriptions[0]} contains the corners x1, y1, x2, y2;"
            " COCO expects x, y, width, height"
        )
    return objects


def _parse_object(
    record: dict[str, Any],
    class_names: dict[str, str],
    has_only_crowd_masks: bool,
    location: str,
    log: ValidationLog,
) -> ObjectAnnotation | None:
    category_id = normalize_id(record["category_id"])
    if category_id not in class_names:
        raise UserError(f"{location}: category_id {category_id} is not among the categories")
    box = _parse_box(record, location, log)
    if not box:
        log.add(NO_BOX_REPAIR, location)
        return None
    is_crowd = bool(int(record.get("iscrowd") or 0))
    is_ignored = bool(int(record.get("ignore") or 0))
    # CVAT, which writes `attributes`, sets `iscrowd` on every run-length encoded mask.
    if is_crowd and _has_mask(record) and ("attributes" in record or has_only_crowd_masks):
        is_crowd = False
        log.add("mask marked as iscrowd by its exporter, read as one object", location)
    return ObjectAnnotation(class_names[category_id], box, location, is_crowd or is_ignored)


def _has_mask(record: dict[str, Any]) -> bool:
    return isinstance(record.get("segmentation"), dict)


def _matches_area(area: Any, width: float, height: float) -> bool:
    is_comparable = (
        isinstance(area, int | float) and min(width, height) > 0 and area < MAX_MAGNITUDE
    )
    return is_comparable and abs(max(area, 0) - width * height) <= AREA_TOLERANCE * width * height


def _parse_box(record: dict[str, Any], location: str, log: ValidationLog) -> Box | None:
    """Return `bbox`, or the bounds of `segmentation` if `bbox` is missing, empty or rotated."""
    bbox_mode = record.get("bbox_mode")
    if bbox_mode not in XYWH_MODES:
        raise UserError(f"{location}: bbox_mode is {bbox_mode}; COCO expects x, y, width, height")
    box = parse_xywh_box(record["bbox"], location) if record.get("bbox") else None
    attributes = record.get("attributes")
    rotation = attributes.get("rotation") if isinstance(attributes, dict) else None
    degrees = parse_float(rotation or 0, location)
    segmentation = record.get("segmentation")
    if segmentation and (degrees or not box or not has_area(box)):
        if isinstance(segmentation, dict):
            log.add(SHAPE_REPAIR, location)
            return enclose_rle(segmentation, location)
        polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
        coordinates = [value for polygon in polygons for value in parse_floats(polygon, location)]
        if coordinates:
            log.add(POLYGON_REPAIR, location)
            return points_to_bbox(coordinates)
    if box and degrees:
        log.add(SHAPE_REPAIR, location)
        return enclose_rotated_box(box, degrees)
    return box
