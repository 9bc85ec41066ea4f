"""The rows of YOLO label files: boxes, polygons, and boxes followed by other columns."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from dtd_yolo.data.annotations import Box, ObjectAnnotation
from dtd_yolo.data.fields import parse_floats, parse_non_negative_int
from dtd_yolo.data.parsing import read_lines
from dtd_yolo.data.shapes import center_to_bbox, points_to_bbox
from dtd_yolo.data.validation_log import POLYGON_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError

# A box may overshoot the image slightly. Larger values cannot be normalized coordinates.
MAX_NORMALIZED_VALUE = 1.5
EDGE_TOLERANCE = 0.02
EXTRA_COLUMNS_HINT = "keep only `class cx cy w h`, or declare keypoints with kpt_shape in data.yaml"
# The row types, as error messages name them.
BOX_ROW = "a box"
SIX_COLUMN_ROW = "`class cx cy w h extra` or `class extra cx cy w h`"
POLYGON_ROW = "a polygon or a box with extra columns"


def _parse_center_box(values: Sequence[float]) -> Box:
    return center_to_bbox(*values[:4])


def _contains_point(box: Box, x: float, y: float) -> bool:
    return (
        box[0] - EDGE_TOLERANCE <= x <= box[2] + EDGE_TOLERANCE
        and box[1] - EDGE_TOLERANCE <= y <= box[3] + EDGE_TOLERANCE
    )


def _is_valid_box(values: Sequence[float]) -> bool:
    x1, y1, x2, y2 = _parse_center_box(values)
    return x1 < x2 and y1 < y2 and max(-x1, -y1, x2 - 1, y2 - 1) <= EDGE_TOLERANCE


def _are_keypoints(values: Sequence[float], box: Box, stride: int) -> bool:
    """Return whether `values` are points of `stride` columns, at the origin or inside `box`."""
    if len(values) % stride:
        return False
    points = zip(values[::stride], values[1::stride], strict=True)
    return all(x == y == 0 or _contains_point(box, x, y) for x, y in points)


def _is_box_with_extra_columns(values: Sequence[float]) -> bool:
    """Return whether a polygon also parses as a box followed by ids, flags or keypoints."""
    if not _is_valid_box(values):
        return False
    extra_values = values[4:]
    is_integer = [value.is_integer() for value in extra_values]
    # Two extra columns may be a confidence and a track id.
    if all(is_integer) or (len(extra_values) == 2 and any(is_integer)):
        return True
    # The second vertex of a polygon is near the others; a width and height, as a point, is not.
    box = _parse_center_box(values)
    if _contains_point(box, values[2], values[3]):
        return False
    return any(_are_keypoints(extra_values, box, stride) for stride in (2, 3))


class RowReader:
    """A parser of rows into objects named by class id, which records the ambiguous rows."""

    def __init__(self, has_keypoints: bool, log: ValidationLog) -> None:
        self._has_keypoints = has_keypoints
        self._log = log
        self._row_counts: Counter[str] = Counter()
        self._ambiguous_locations: dict[str, list[str]] = defaultdict(list)
        self._box_like_triangle_locations: list[str] = []

    def read_file(self, label_file: Path) -> list[ObjectAnnotation]:
        return [
            self._parse_row(line, location)
            for location, line in read_lines(label_file)
            if not line.startswith("#")
        ]

    def check_extra_columns(self) -> None:
        """Raise a `UserError` if most rows of one type are ambiguous.

        Any large set has a few such rows by chance, so a majority is required.
        """
        for row_type, locations in self._ambiguous_locations.items():
            if 2 * len(locations) > self._row_counts[row_type]:
                raise UserError(
                    f"{locations[0]}: {len(locations):,} rows could be {row_type};"
                    f" {EXTRA_COLUMNS_HINT}"
                )
        locations = self._box_like_triangle_locations
        if locations and len(locations) == self._row_counts.total():
            raise UserError(
                f"{locations[0]}: every row could be a triangle or a box with two extra columns;"
                f" {EXTRA_COLUMNS_HINT}"
            )

    def _parse_row(self, line: str, location: str) -> ObjectAnnotation:
        fields = line.split()
        class_name = str(parse_non_negative_int(fields[0], "class id", location))
        values = parse_floats(fields[1:], location)
        if self._has_keypoints:
            values = values[:4]
        if len(values) < 4 or (len(values) > 5 and len(values) % 2):
            raise UserError(f"{location}: expected `class cx cy w h`, found {len(fields)} values")
        if max(map(abs, values[:4])) > MAX_NORMALIZED_VALUE:
            raise UserError(
                f"{location}: the values look like pixels; YOLO expects fractions from 0 to 1"
            )
        if len(values) > 5:
            self._check_polygon(values, location)
            return ObjectAnnotation(class_name, points_to_bbox(values), location)
        if len(values) == 5:
            self._check_sixth_column(values, location)
        else:
            self._row_counts[BOX_ROW] += 1
        box = _parse_center_box(values)
        return ObjectAnnotation(class_name, box, location, size_fields="unconfirmed")

    def _check_sixth_column(self, values: list[float], location: str) -> None:
        extra_value = values[4]
        is_confidence = 0 <= extra_value <= 1
        is_track_id = extra_value >= -1 and extra_value.is_integer()
        if not is_confidence and not is_track_id:
            raise UserError(
                f"{location}: the sixth column, {extra_value:g}, is neither a confidence nor a"
                " track id; write a rotated box as its four corners"
            )
        self._row_counts[SIX_COLUMN_ROW] += 1
        if not _is_valid_box(values) and _is_valid_box(values[1:]):
            self._ambiguous_locations[SIX_COLUMN_ROW].append(location)
        self._log.add("sixth column, such as a confidence, not used", location)

    def _check_polygon(self, values: list[float], location: str) -> None:
        if max(map(abs, values)) > MAX_NORMALIZED_VALUE:
            raise UserError(
                f"{location}: a box with extra columns, or a polygon in pixels;"
                f" {EXTRA_COLUMNS_HINT}"
            )
        self._row_counts[POLYGON_ROW] += 1
        if _is_box_with_extra_columns(values):
            self._ambiguous_locations[POLYGON_ROW].append(location)
        if len(values) == 6 and _is_valid_box(values):
            self._box_like_triangle_locations.append(location)
        self._log.add(POLYGON_REPAIR, location)
