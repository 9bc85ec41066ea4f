import numpy as np
import pytest

from dtd_yolo.structures.bbox import compute_iou
from dtd_yolo.structures.postprocessing import postprocess_predictions


def test_postprocess_predictions_overlap_is_suppressed_only_within_a_class():
    raw_boxes = np.float32([[0, 0, 10, 10], [1, 0, 11, 10], [95, 0, 120, 10]]).T
    raw_scores = np.float32([[0.9, 0.8, 0.6], [0.0, 0.7, 0.0]])
    boxes, _, class_ids = postprocess_predictions(
        raw_boxes, raw_scores, (100, 100), score_thr=0.5, nms_iou=0.3, max_detections=10
    )
    assert boxes.tolist() == [[0, 0, 10, 10], [1, 0, 11, 10], [95, 0, 100, 10]]
    assert class_ids.tolist() == [0, 1, 0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("max_detections", [1, 5, 30, 1000])
def test_postprocess_predictions_max_detections_gives_prefix_of_full_nms(seed, max_detections):
    top_lefts = np.random.default_rng(seed).uniform(0, 60, (2, 400))
    raw_boxes = np.vstack([top_lefts, top_lefts + 20]).astype(np.float32)
    # Scores decrease across the frame, so the best boxes are adjacent and suppress each other.
    raw_scores = (1 - top_lefts.sum(0, keepdims=True) / 125).astype(np.float32)
    expected = []
    for box in raw_boxes.T[np.argsort(-raw_scores[0])]:
        if not expected or compute_iou(box[None], np.array(expected)).max() <= 0.3:
            expected.append(box)
    boxes, _, _ = postprocess_predictions(
        raw_boxes, raw_scores, (100, 100), 0.01, nms_iou=0.3, max_detections=max_detections
    )
    assert np.array_equal(boxes, expected[:max_detections])
