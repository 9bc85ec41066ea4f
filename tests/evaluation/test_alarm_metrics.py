from pathlib import Path
from types import SimpleNamespace

import pytest

from dtd_yolo import UserError
from dtd_yolo.data.clips import Clip
from dtd_yolo.evaluation.alarm_metrics import (
    AlarmStart,
    VideoDetections,
    aggregate_clip_metrics,
    compute_clip_metrics,
)
from tests.helpers import make_sample

DRONE_BOX = [10, 10, 20, 20]
IGNORED_BOX = [100, 100, 120, 120]
EMPTY_BOX = [150, 10, 160, 20]


@pytest.fixture
def video():
    """Return 100 frames at 1 fps. Frames 0 to 49 are annotated, with a drone from frame 10."""
    samples = {
        index: make_sample([DRONE_BOX] if index >= 10 else [], ignored=[IGNORED_BOX])
        for index in range(50)
    }
    frames = [SimpleNamespace(frame_index=index, time=float(index)) for index in range(100)]
    return VideoDetections(Clip(Path("a.mp4"), samples), frames)


def make_starts(frame_indices, box):
    return [AlarmStart(index, float(index), box) for index in frame_indices]


def test_compute_clip_metrics_two_true_alarms_gives_delay_and_track_break(video):
    metrics = compute_clip_metrics(video, make_starts([13, 30], DRONE_BOX), class_id=0)
    assert metrics == {
        "clip": "a.mp4",
        "has_drone": True,
        "seconds_to_alarm": 3,
        "false_alarms": 0,
        "track_breaks": 1,
    }


@pytest.mark.parametrize(
    ("frame_index", "box", "expected_count"),
    [(20, EMPTY_BOX, 1), (5, DRONE_BOX, 1), (20, IGNORED_BOX, 0), (90, EMPTY_BOX, 0)],
)
def test_compute_clip_metrics_unmatched_alarm_is_false_only_where_annotated(
    frame_index, box, expected_count, video
):
    metrics = compute_clip_metrics(video, make_starts([frame_index], box), class_id=0)
    assert metrics["false_alarms"] == expected_count


def test_compute_clip_metrics_merge_seconds_counts_each_run_once(video):
    starts = make_starts([1, 3, 5, 20], EMPTY_BOX)
    assert compute_clip_metrics(video, starts, class_id=0, merge_seconds=3)["false_alarms"] == 2


def test_aggregate_clip_metrics_one_false_alarm_gives_poisson_interval(video):
    clip_metrics = compute_clip_metrics(video, make_starts([20], EMPTY_BOX), class_id=0)
    metrics = aggregate_clip_metrics([clip_metrics], total_seconds=36)
    assert metrics["false_alarms_per_hour"] == 100
    # The exact 95% interval of a count of 1 is 0.0253 to 5.572.
    assert metrics["false_alarms_per_hour_interval"] == [2.5, 557.2]


def test_aggregate_clip_metrics_zero_duration_raises():
    with pytest.raises(UserError, match="too short"):
        aggregate_clip_metrics([], total_seconds=0)
