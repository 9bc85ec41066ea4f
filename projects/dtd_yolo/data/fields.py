"""Parsing of the numbers, boxes and names in label files. `location` prefixes error messages."""

import math
from typing import Any

from dtd_yolo.data.annotations import Box, ObjectAnnotation
from dtd_yolo.utils.errors import UserError

# Rejects NaN and infinity, and keeps sums and products of coordinates finite.
MAX_MAGNITUDE = 1e15


def parse_floats(values: Any, location: str, expected_count: int | None = None) -> list[float]:
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        numbers = [math.nan]
    is_in_range = all(abs(number) < MAX_MAGNITUDE for number in numbers)
    if not is_in_range or expected_count not in (None, len(numbers)):
        expected = f"{expected_count} numbers" if expected_count else "numbers"
        raise UserError(f"{location}: expected {expected}, found {str(values)[:80]}")
    return numbers


def parse_float(value: Any, location: str) -> float:
    return parse_floats([value], location)[0]


def parse_non_negative_int(text: str, field_name: str, location: str) -> int:
    value = parse_float(text, location)
    if value < 0 or not value.is_integer():
        raise UserError(f"{location}: the {field_name} must be a non-negative integer, not {text}")
    return int(value)


def parse_class_name(value: Any) -> str:
    """Convert a JSON value to a name. Null gives an empty name, which validation rejects."""
    return "" if value is None else str(value)


def parse_xywh_box(values: Any, location: str, origin: int = 0) -> Box:
    """Parse left, top, width and height. `origin` is the coordinate of the first pixel."""
    left, top, width, height = parse_floats(values, location, 4)
    left -= origin
    top -= origin
    return left, top, left + width, top + height


def parse_xywh_object(class_name: str, values: Any, location: str) -> ObjectAnnotation:
    box = parse_xywh_box(values, location)
    return ObjectAnnotation(class_name, box, location, size_fields="unconfirmed")


def parse_declared_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return the size, or None if it is missing or invalid: the image file is authoritative."""
    try:
        size = (float(width), float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if all(size) else None
