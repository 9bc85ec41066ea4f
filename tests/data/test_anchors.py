import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo import UserError
from dtd_yolo.data.anchors import (
    DEFAULT_ANCHORS,
    collect_box_sizes,
    compute_anchor_quality,
    fit_anchors,
    read_anchor_file,
    write_anchor_file,
)
from tests.helpers import make_sample, write_file

SIDE_LENGTHS = st.floats(1, 500)
BOX_SIZES = st.lists(st.tuples(SIDE_LENGTHS, SIDE_LENGTHS), min_size=1, max_size=30).map(np.array)


def test_fit_anchors_separated_clusters_returns_centroids():
    centroids = np.array([(6, 4), (30, 20), (100, 140)])
    box_sizes = centroids.repeat(50, 0) * np.random.default_rng(0).uniform(0.95, 1.05, (150, 2))
    assert fit_anchors(box_sizes, 3) == pytest.approx(centroids, rel=0.02)


@given(BOX_SIZES)
def test_fit_anchors_any_sizes_returns_positive_anchors_sorted_by_area(box_sizes):
    anchors = fit_anchors(box_sizes, 9)
    rounding_tolerances = 0.01 * anchors.sum(1)[1:]
    assert anchors.shape == (9, 2)
    assert (anchors > 0).all()
    assert (np.diff(anchors.prod(1)) >= -rounding_tolerances).all()


@given(BOX_SIZES)
def test_fit_anchors_same_seed_returns_same_anchors(box_sizes):
    assert fit_anchors(box_sizes, 9).tolist() == fit_anchors(box_sizes, 9).tolist()


def test_compute_anchor_quality_known_ious_returns_mean_and_coverage():
    quality = compute_anchor_quality(np.array([(10, 10), (20, 20)]), np.array([(10, 10)]))
    assert quality == {"mean_iou": (1 + 0.25) / 2, "coverage": 0.5}


def test_collect_box_sizes_input_size_scales_boxes():
    samples = [make_sample([0, 0, 40, 20], size=(800, 400))]
    assert collect_box_sizes(samples, (400, 300)).tolist() == [[20, 10]]


def test_collect_box_sizes_tight_and_loose_boxes_skips_loose():
    samples = [make_sample([0, 0, 40, 20]), make_sample([0, 0, 9, 9], loose=True)]
    assert collect_box_sizes(samples).tolist() == [[40, 20]]


def test_read_anchor_file_written_file_returns_same_anchors(tmp_path):
    write_anchor_file(tmp_path / "anchors.json", DEFAULT_ANCHORS)
    assert read_anchor_file(tmp_path / "anchors.json").tolist() == DEFAULT_ANCHORS.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format_version": 99}', "newer"),
        ("10,14", "not an anchor file"),
        ('{"format_version": 1, "anchors": [[4, 0]]}', "positive width and height"),
    ],
)
def test_read_anchor_file_invalid_content_raises(content, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read_anchor_file(write_file(tmp_path / "anchors.json", content))
