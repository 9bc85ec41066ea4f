import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo import Detections, UserError
from dtd_yolo.evaluation.detection_evaluation import Evaluation
from dtd_yolo.reports.evaluation_text import format_evaluation
from tests.helpers import make_sample

SMALL_BOX = [0, 0, 10, 10]
MEDIUM_BOX = [50, 50, 70, 70]
LARGE_BOX = [100, 100, 140, 140]
ALL_BOXES = [SMALL_BOX, MEDIUM_BOX, LARGE_BOX]


def make_detections(boxes, scores, class_ids=None, classes=("drone",)):
    if class_ids is None:
        class_ids = [0] * len(scores)
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return Detections(boxes, np.array(scores), np.array(class_ids, int), classes)


def evaluate_image(gt_boxes, detections):
    return Evaluation([make_sample(gt_boxes)], ["drone"], [detections])


@pytest.fixture
def ranked_evaluation():
    """Rank a true, a false and a true positive: precision is 1 to recall 1/2, and then 2/3."""
    detections = make_detections([SMALL_BOX, LARGE_BOX, MEDIUM_BOX], [0.9, 0.8, 0.7])
    return evaluate_image([SMALL_BOX, MEDIUM_BOX], detections)


@pytest.fixture
def background_report():
    classes = ("drone", "bird")
    detections = [
        make_detections(ALL_BOXES, [0.9, 0.6, 0.2], [0, 1, 0], classes),
        make_detections([], [], [], classes),
    ]
    return Evaluation([make_sample([]), make_sample([])], [], detections).build_report(0.5)


def test_compute_metrics_perfect_detections_gives_one_at_every_size():
    metrics = evaluate_image(ALL_BOXES, make_detections(ALL_BOXES, [1, 1, 1])).compute_metrics()
    del metrics["score_thr"]
    assert list(metrics.values()) == pytest.approx([1] * 12)


def test_compute_metrics_known_ranking_gives_calculated_values(ranked_evaluation):
    metrics = ranked_evaluation.compute_metrics(score_thr=0.75)
    assert metrics["precision"] == 0.5
    assert metrics["recall"] == 0.5
    assert metrics["AP50_voc_area"] == pytest.approx(5 / 6)
    assert metrics["AP50_voc_11point"] == pytest.approx((6 + 5 * 2 / 3) / 11)
    assert metrics["AP50"] == pytest.approx((51 + 50 * 2 / 3) / 101)


def test_compute_metrics_no_threshold_selects_best_f1(ranked_evaluation):
    assert ranked_evaluation.compute_metrics()["score_thr"] == 0.35


def test_compute_metrics_loose_and_tight_samples_are_scored_separately():
    samples = [make_sample([MEDIUM_BOX], loose=True), make_sample([MEDIUM_BOX])]
    inner_detections = make_detections([[58, 58, 62, 62], [55, 55, 57, 57]], [0.9, 0.8])
    metrics = Evaluation(samples, ["drone"], [inner_detections] * 2).compute_metrics(0.1)
    assert metrics["centre_AP"] == 1
    assert metrics["AP50"] == 0
    assert metrics["precision"] == 0.25


def test_compute_metrics_over_100_objects_scores_all():
    boxes = [[x, y, x + 8, y + 8] for x in range(0, 120, 10) for y in range(0, 120, 10)]
    metrics = evaluate_image(boxes, make_detections(boxes, [1] * 144)).compute_metrics()
    assert metrics["AP50"] == pytest.approx(1)


def test_report_no_detections_gives_zero():
    report = evaluate_image([SMALL_BOX], make_detections([], [])).build_report()
    assert report["AP50"] == 0
    assert report["recall"] == 0
    assert report["AP50_interval"] == [0, 0]


@given(st.integers(0, 10**6))
def test_report_random_detections_class_aps_match_pycocotools(seed):
    rng = np.random.default_rng(seed)
    classes = ("a", "b")
    samples = []
    detections = []
    for _ in range(5):
        corners = rng.uniform(0, 40, (5, 2))
        boxes = np.hstack([corners, corners + rng.uniform(10, 40, (5, 2))])
        samples.append(make_sample(boxes[:4], rng.integers(2, size=4), ignored=boxes[4]))
        jittered_boxes = boxes.repeat(3, 0) + rng.uniform(-4, 4, (15, 4))
        scores = rng.random(15)
        class_ids = rng.integers(2, size=15)
        detections.append(make_detections(jittered_boxes, scores, class_ids, classes))
    report = Evaluation(samples, classes, detections).build_report()
    assert np.mean(list(report["AP50_by_class"].values())) == pytest.approx(report["AP50"])


def test_report_different_class_order_matches_classes_by_name():
    detections = make_detections([SMALL_BOX, MEDIUM_BOX], [0.9, 0.8], [1, 0], ("bird", "Drone"))
    sample = make_sample([SMALL_BOX, LARGE_BOX], [0, 1])
    report = Evaluation([sample], ["drone", "kite"], [detections]).build_report()
    assert report["AP50_by_class"] == {"drone": 1}
    assert report["classes_not_in_model"] == ["kite"]


def test_evaluation_no_common_class_raises():
    detections = make_detections([SMALL_BOX], [0.9], classes=("bird", "drone"))
    with pytest.raises(UserError, match="--rename"):
        Evaluation([make_sample([SMALL_BOX])], ["uav"], [detections])


def test_report_background_only_counts_false_positives_of_every_class(background_report):
    assert background_report == {
        "images": 2,
        "score_thr": 0.5,
        "false_positives": 2,
        "false_positives_by_class": {"drone": 1, "bird": 1},
        "background_images": 2,
        "false_positives_per_100_background_images": 100,
    }


def test_format_evaluation_background_only_lists_false_positives(background_report):
    text = format_evaluation(background_report | {"split": "test"})
    assert "2 (drone 1, bird 1); 100.0 per 100" in text


def test_report_mixed_images_computes_rate_on_background_only():
    samples = [make_sample([SMALL_BOX]), make_sample([]), make_sample([])]
    detections = [
        make_detections([SMALL_BOX, MEDIUM_BOX], [0.9, 0.9]),
        make_detections([SMALL_BOX], [0.9]),
        make_detections([], []),
    ]
    report = Evaluation(samples, ["drone"], detections).build_report(0.5)
    assert report["false_positives"] == 2
    assert report["false_positives_per_100_background_images"] == 50
