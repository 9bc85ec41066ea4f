"""LabelMe and X-AnyLabeling: one JSON file per image."""

import base64
import math
import re
from typing import Any

import cv2
import numpy as np

from dtd_yolo.data.annotations import Box, ObjectAnnotation, ParsedAnnotations
from dtd_yolo.data.fields import parse_class_name, parse_declared_size, parse_floats
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.file_matching import match_image_files
from dtd_yolo.data.formats.background import add_background_images
from dtd_yolo.data.parsing import read_json, wrap_parse_errors
from dtd_yolo.data.shapes import center_to_bbox, enclose_mask, has_area, points_to_bbox
from dtd_yolo.data.validation_log import NO_BOX_REPAIR, SHAPE_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError

SUFFIX = ".json"
OBJECT_PATTERN = re.compile(rb'"points"')
# The points of these shapes are their vertices.
VERTEX_SHAPE_TYPES = {
    "cuboid",
    "line",
    "linestrip",
    "oriented_rectangle",
    "point",
    "points",
    "polygon",
    "quadrilateral",
    "rectangle",
    "rotation",
}


def matches_format(file_index: FileIndex) -> bool:
    return file_index.contains_marker(SUFFIX, b'"shapes"')


def load_annotations(file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations:
    pairs = match_image_files(file_index, file_index.get_files(SUFFIX), OBJECT_PATTERN, log)
    for label_file, annotation in pairs:
        content = read_json(label_file)
        with wrap_parse_errors("a LabelMe file", label_file):
            for index, shape in enumerate(content["shapes"]):
                if obj := _parse_shape(shape, f"{label_file}: shapes[{index}]", log):
                    annotation.objects.append(obj)
        annotation.declared_size = parse_declared_size(
            content.get("imageWidth"), content.get("imageHeight")
        )
    annotations = [annotation for _, annotation in pairs]
    return ParsedAnnotations(add_background_images(annotations, file_index, SUFFIX, log))


def _parse_shape(
    shape: dict[str, Any], location: str, log: ValidationLog
) -> ObjectAnnotation | None:
    shape_type = shape.get("shape_type") or "polygon"
    points = [parse_floats(point, location, 2) for point in shape["points"]]
    box = points_to_bbox([value for point in points for value in point] or [0, 0])
    if shape_type == "circle":
        center_x, center_y = points[0]
        diameter = 2 * math.dist(*points)
        box = center_to_bbox(center_x, center_y, diameter, diameter)
    elif shape_type == "mask":
        box = _refine_mask_box(box, shape.get("mask"))
    elif shape_type not in VERTEX_SHAPE_TYPES:
        raise UserError(f"{location}: unknown shape_type {shape_type!r}")
    if shape_type != "rectangle":
        if not has_area(box):
            log.add(NO_BOX_REPAIR, location)
            return None
        log.add(SHAPE_REPAIR, location)
    is_difficult = shape.get("difficult") is True
    return ObjectAnnotation(parse_class_name(shape["label"]), box, location, is_difficult)


def _refine_mask_box(box: Box, encoded_png: str | None) -> Box:
    """Return the box of the mask's pixels. `box` locates the mask, and is the fallback."""
    if not encoded_png:
        return box
    content = np.frombuffer(base64.b64decode(encoded_png), np.uint8)
    mask = cv2.imdecode(content, cv2.IMREAD_GRAYSCALE) if content.size else None
    if mask is None or not mask.any():
        return box
    has_box_size = np.allclose(mask.shape, (box[3] - box[1], box[2] - box[0]), atol=2)
    return enclose_mask(mask, int(box[0]), int(box[1])) if has_box_size else box
