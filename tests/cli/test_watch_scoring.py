"""Test `dtd alarms`, which scores the alarms of `dtd watch` on labeled videos."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from dtd_yolo.evaluation import alarm_evaluation
from dtd_yolo.inference import detector
from dtd_yolo.media.images import read_image
from tests.helpers import write_file, write_timed_video
from tests.monitoring.scenes import RedPixelBackend, get_flight_position, make_flight_frames

# A Drone-vs-Bird label for one box that contains the whole flight.
LOOSE_LABEL = "1 90 45 60 75 drone"


@pytest.fixture(autouse=True)
def backend(monkeypatch):
    """Make every `Detector` use the returned `RedPixelBackend`."""
    backend = RedPixelBackend()
    monkeypatch.setattr(detector, "_open_model", lambda *_: backend)
    return backend


def write_labeled_video(name, images, labels):
    """Write `videos/NAME.mp4`, and its `labels`, which map a frame index to a label."""
    write_timed_video(Path(f"videos/{name}.mp4"), images)
    lines = [f"{index} {label}" for index, label in labels.items()]
    write_file(Path(f"videos/{name}.txt"), "\n".join(lines))


def write_flight(name, visible_indices, labeled_indices):
    labels = dict.fromkeys(range(250), "0")
    for index in labeled_indices:
        x, y = get_flight_position(index)
        labels[index] = f"1 {x} {y} 8 8 drone"
    write_labeled_video(name, make_flight_frames(250, visible_indices), labels)


def test_alarms_labeled_videos_give_counts_and_false_alarm_rate(dtd):
    write_flight("interrupted", {*range(25, 75), *range(200, 250)}, range(25, 250))
    write_flight("late", range(100, 250), range(250))
    write_flight("false", range(250), ())
    write_flight("missed", (), range(250))
    (report,) = dtd("alarms", "videos", "--split=all", "--json").records
    expected = {
        "drone_clips": 3,
        "caught": 2,
        "caught_within_2s": 1,
        "false_alarms": 1,
        "track_breaks": 1,
    }
    assert {key: report["alarms"][key] for key in expected} == expected
    assert {key: report["per_frame"][key] for key in expected} == expected
    # One false alarm in 40 s. The exact Poisson interval of a count of 1 is 0.0253 to 5.572.
    assert report["alarms"]["false_alarms_per_hour"] == 90
    interval = report["alarms"]["false_alarms_per_hour_interval"]
    assert interval == pytest.approx([2.3, 501.4], abs=0.1)


def test_alarms_curve_option_writes_plot_and_text_report(dtd):
    write_labeled_video("a", make_flight_frames(40), dict.fromkeys(range(40), LOOSE_LABEL))
    outcome = dtd("alarms", "videos", "--split=all", "--curve", "curve.png")
    assert "1 of 1" in outcome.out
    assert read_image(Path("curve.png")).std() > 0


@pytest.mark.parametrize(
    ("frame_step", "label", "expected"),
    [
        (5, LOOSE_LABEL, {"caught": 1, "false_alarms": 0, "minutes": 0.03}),
        (1, "0", {"caught": 0, "false_alarms": 1, "minutes": 0.03}),
    ],
)
def test_alarms_sparse_or_empty_labels_score_the_labeled_part(frame_step, label, expected, dtd):
    labels = dict.fromkeys(range(0, 42, frame_step), label)
    write_labeled_video("a", make_flight_frames(100), labels)
    (report,) = dtd("alarms", "videos", "--split=all", "--json").records
    assert {key: report["alarms"][key] for key in expected} == expected


def test_alarms_labels_shorter_than_video_are_reported(dtd):
    write_labeled_video("a", make_flight_frames(100), dict.fromkeys(range(42), "0"))
    outcome = dtd("alarms", "videos", "--split=all")
    assert "labels for 42 frames, 100 frames in the video" in outcome.err


def test_alarms_training_data_is_split_with_stored_frame_step(backend, monkeypatch, dtd):
    training_data_info = {"data_root": ["videos"], "data_options": {"frame_step": 3}}
    backend.metadata = replace(backend.metadata, trained_with=training_data_info)
    write_labeled_video("a", make_flight_frames(9), dict.fromkeys(range(9), LOOSE_LABEL))
    load_clips = Mock(wraps=alarm_evaluation.load_clips)
    monkeypatch.setattr(alarm_evaluation, "load_clips", load_clips)
    assert dtd("alarms", "videos", "--split=all").status == 0
    data_options = load_clips.call_args.args[1]
    assert data_options.frame_step == 3


def test_alarms_dataset_without_videos_is_refused(synthetic_dataset, dtd):
    assert "alarms need video" in dtd("alarms", synthetic_dataset).err
