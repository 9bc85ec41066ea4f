"""Checks for boxes that are written in another convention than their format specifies."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from dtd_yolo.data.annotations import ImageAnnotation, ObjectAnnotation
from dtd_yolo.data.shapes import has_area
from dtd_yolo.utils.errors import UserError

# Fewer boxes than this can match a pattern by chance.
MIN_BOX_COUNT = 3
# A box overshoots if it exceeds the image's edge by this fraction of the image's side.
OVERSHOOT_FRACTION = 0.05


def check_pixel_units(annotation: ImageAnnotation) -> None:
    """Raise a `UserError` if every box of an image is a sub-pixel box at the origin."""
    objects = [obj for obj in annotation.objects if has_area(obj.box)]
    if annotation.is_normalized or not objects:
        return
    for obj in objects:
        x1, y1, x2, y2 = obj.box
        if max(map(abs, obj.box)) > 2 or min(abs(x2 - x1), abs(y2 - y1)) >= 1:
            return
    values = ", ".join(f"{value:.3g}" for value in objects[0].box)
    raise UserError(
        f"{objects[0].location}: the box ({values}) is under one pixel in size; the values look"
        " like fractions of the image size, but this format expects pixels"
    )


def check_corner_order(objects: Sequence[ObjectAnnotation]) -> None:
    """Raise a `UserError` if most second corners, as written, resemble a width and a height."""
    size_like_objects = [
        obj
        for obj in objects
        if 0 < 2 * obj.box[2] < obj.box[0] and 0 < 2 * obj.box[3] < obj.box[1]
    ]
    if len(size_like_objects) >= MIN_BOX_COUNT and 2 * len(size_like_objects) > len(objects):
        example = size_like_objects[0]
        raise UserError(
            f"{example.location}: the values {example.box} look like left, top, width, height,"
            " but this format expects the corners x1, y1, x2, y2"
        )


def find_corner_boxes(images: Iterable[tuple[ImageAnnotation, tuple[int, int]]]) -> str | None:
    """Return the location of a box whose width and height fields contain a second corner, if any.

    `images` pairs each annotation with its image size. The whole set is tested first, then each
    label file.
    """
    rows: list[tuple[float, ...]] = []
    locations: list[str] = []
    indices_by_file: dict[str, list[int]] = defaultdict(list)
    for annotation, size in images:
        width, height = (1, 1) if annotation.is_normalized else size
        for obj in annotation.objects:
            if not obj.size_fields or not has_area(obj.box):
                continue
            if not annotation.is_normalized:
                indices_by_file[obj.label_file].append(len(rows))
            x1, y1, x2, y2 = obj.box
            box = (x1 / width, y1 / height, x2 / width, y2 / height)
            # YOLO is the only normalized format, and the only one that stores box centers.
            rows.append((*box, annotation.is_normalized, obj.size_fields == "unconfirmed"))
            locations.append(obj.location)
    table = np.array(rows)
    for indices in (list(range(len(rows))), *indices_by_file.values()):
        if len(indices) >= MIN_BOX_COUNT and _is_corner_table(table[indices]):
            return locations[indices[0]]
    return None


def _is_corner_table(table: np.ndarray) -> bool:
    """Return whether the size fields hold corners.

    `table` has (N, 6) rows of a normalized box, `is_centered` and `is_unconfirmed`.
    """
    boxes = table[:, :4]
    is_centered = table[:, 4] > 0
    is_unconfirmed = table[:, 5] > 0
    written_sizes = boxes[:, 2:] - boxes[:, :2]
    written_offsets = boxes[:, :2] + is_centered[:, None] * written_sizes / 2
    max_coordinate = 1 + OVERSHOOT_FRACTION
    if not ((written_offsets < written_sizes) & (written_sizes <= max_coordinate)).all():
        return False
    is_overshooting = (boxes[:, 2:] > max_coordinate).any(1)
    # A size that only just exceeds the offset on both axes is a small object's second corner.
    is_near_offset = (written_sizes < 1.5 * written_offsets).all(1) & is_unconfirmed & ~is_centered
    return bool(is_overshooting.mean() >= 0.25 or is_near_offset.mean() > 0.5)
