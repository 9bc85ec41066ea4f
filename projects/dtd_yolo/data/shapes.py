"""Axis-aligned bounding boxes of points, rotated boxes, ellipses and masks."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from dtd_yolo.data.annotations import Box
from dtd_yolo.data.fields import parse_floats
from dtd_yolo.utils.errors import UserError

# Each run is any number of continuation characters, then one final character.
_COMPRESSED_RLE_PATTERN = re.compile(r"(?:[P-o]*[0-O])+")


def has_area(box: Box) -> bool:
    return box[2] != box[0] and box[3] != box[1]


def center_to_bbox(center_x: float, center_y: float, width: float, height: float) -> Box:
    return center_x - width / 2, center_y - height / 2, center_x + width / 2, center_y + height / 2


def points_to_bbox(coordinates: Sequence[float]) -> Box:
    """Return the bounding box of the points x, y, x, y, …"""
    xs = coordinates[::2]
    ys = coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def _resize_about_center(box: Box, width: float, height: float) -> Box:
    return center_to_bbox((box[0] + box[2]) / 2, (box[1] + box[3]) / 2, width, height)


def enclose_rotated_box(box: Box, degrees: float) -> Box:
    """Return the bounding box of `box` rotated about its center."""
    cos = abs(math.cos(math.radians(degrees)))
    sin = abs(math.sin(math.radians(degrees)))
    width = abs(box[2] - box[0])
    height = abs(box[3] - box[1])
    return _resize_about_center(box, width * cos + height * sin, width * sin + height * cos)


def enclose_rotated_ellipse(box: Box, degrees: float) -> Box:
    """Return the bounding box of the ellipse inscribed in `box`, rotated about its center."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    width = box[2] - box[0]
    height = box[3] - box[1]
    return _resize_about_center(
        box, math.hypot(width * cos, height * sin), math.hypot(width * sin, height * cos)
    )


def enclose_rle(rle: dict[str, Any], location: str) -> Box:
    """Return the bounding box of a COCO run-length encoded mask, compressed or not."""
    from pycocotools import mask

    height, width = map(int, parse_floats(rle["size"], location, 2))
    counts = rle["counts"]
    # pycocotools does not validate its input.
    if isinstance(counts, str):
        is_valid = bool(_COMPRESSED_RLE_PATTERN.fullmatch(counts))
    else:
        counts = list(map(int, parse_floats(counts, location)))
        is_valid = min(counts) >= 0 and sum(counts) <= height * width
    if not is_valid or min(height, width) < 1 or height * width >= 2**32:
        raise UserError(f"{location}: `counts` is not a run-length encoding of size {rle['size']}")
    encoded_mask = {"size": [height, width], "counts": counts}
    if isinstance(counts, list):
        encoded_mask = mask.frPyObjects(encoded_mask, height, width)
    left, top, box_width, box_height = mask.toBbox(encoded_mask).tolist()
    return left, top, left + box_width, top + box_height


def enclose_mask(mask: np.ndarray, left: float, top: float) -> Box:
    """Return the bounding box of the nonzero pixels of an (H, W) mask at offset `left`, `top`."""
    rows = np.flatnonzero(mask.any(1)).tolist()
    columns = np.flatnonzero(mask.any(0)).tolist()
    return left + columns[0], top + rows[0], left + columns[-1] + 1, top + rows[-1] + 1
