import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo.structures.bbox import clip_boxes, compute_iou

INTERVALS = st.lists(st.integers(0, 20), min_size=2, max_size=2, unique=True).map(sorted)
BOXES = st.builds(lambda x, y: np.array([[x[0], y[0], x[1], y[1]]], float), INTERVALS, INTERVALS)


def get_pixels(box):
    x1, y1, x2, y2 = box[0].astype(int)
    return {(x, y) for x in range(x1, x2) for y in range(y1, y2)}


@given(BOXES, BOXES)
def test_compute_iou_integer_boxes_matches_pixel_count(first, second):
    intersection = get_pixels(first) & get_pixels(second)
    union = get_pixels(first) | get_pixels(second)
    assert compute_iou(first, second).item() == pytest.approx(len(intersection) / len(union))


@given(BOXES, st.integers(1, 20), st.integers(1, 20))
def test_clip_boxes_any_frame_size_keeps_pixels_inside(box, width, height):
    expected = {(x, y) for x, y in get_pixels(box) if x < width and y < height}
    assert get_pixels(clip_boxes(box, width, height)) == expected
