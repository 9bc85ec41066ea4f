"""Conversion of CVAT shapes to objects with bounding boxes."""

from pathlib import Path
from typing import Any

from dtd_yolo.data.annotations import Box, ObjectAnnotation
from dtd_yolo.data.fields import parse_float, parse_floats, parse_xywh_box
from dtd_yolo.data.shapes import (
    center_to_bbox,
    enclose_rotated_box,
    enclose_rotated_ellipse,
    has_area,
    points_to_bbox,
)
from dtd_yolo.data.validation_log import NO_BOX_REPAIR, SHAPE_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError

CUBOID_ATTRIBUTES = [
    f"{axis}{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br") for axis in "xy"
]


def parse_raw_box(shape: Any, label_file: Path) -> ObjectAnnotation:
    """Return the corners of a <box> in their written order, without its rotation or class."""
    location = f"{label_file}:{shape.sourceline}"
    x1, y1, x2, y2 = _parse_attributes(shape, ["xtl", "ytl", "xbr", "ybr"], location)
    return ObjectAnnotation("", (x1, y1, x2, y2), location)


def parse_shape(
    shape: Any, class_name: str, label_file: Path, log: ValidationLog
) -> ObjectAnnotation | None:
    """Return `shape` as a bounding box, or None, which is logged, if it has no extent."""
    location = f"{label_file}:{shape.sourceline}"
    degrees = parse_float(shape.get("rotation") or 0, location)
    if shape.tag == "box" and not degrees:
        corners = parse_raw_box(shape, label_file).box
        return ObjectAnnotation(class_name, points_to_bbox(corners), location)
    box = _enclose_shape(shape, degrees, label_file, location)
    if box and has_area(box):
        log.add(SHAPE_REPAIR, location)
        return ObjectAnnotation(class_name, box, location)
    if shape.get("outside") != "1":
        log.add(NO_BOX_REPAIR, location)
    return None


def _enclose_shape(shape: Any, degrees: float, label_file: Path, location: str) -> Box | None:
    match shape.tag:
        case "box":
            return enclose_rotated_box(parse_raw_box(shape, label_file).box, degrees)
        case "ellipse":
            x, y, radius_x, radius_y = _parse_attributes(shape, ["cx", "cy", "rx", "ry"], location)
            box = center_to_bbox(x, y, 2 * radius_x, 2 * radius_y)
            return enclose_rotated_ellipse(box, degrees)
        case "mask":  # CVAT crops a mask to its bounding box.
            values = _parse_attributes(shape, ["left", "top", "width", "height"], location)
            return parse_xywh_box(values, location)
        case "cuboid":
            return points_to_bbox(_parse_attributes(shape, CUBOID_ATTRIBUTES, location))
        case "polygon" | "polyline" | "points":
            return points_to_bbox(_parse_points(shape, location))
        case "skeleton":
            joints = [joint for joint in shape.findall("points") if joint.get("outside") != "1"]
            coordinates = [value for joint in joints for value in _parse_points(joint, location)]
            return points_to_bbox(coordinates) if coordinates else None
        case "tag":
            return None
    raise UserError(f"{location}: unknown shape <{shape.tag}>")


def _parse_attributes(shape: Any, names: list[str], location: str) -> list[float]:
    values = [shape.get(name) for name in names]
    return parse_floats(values, f"{location}: a {shape.tag} needs {', '.join(names)}", len(names))


def _parse_points(shape: Any, location: str) -> list[float]:
    points = shape.get("points", "").split(";")
    return [value for point in points for value in parse_floats(point.split(","), location, 2)]
