import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo import UserError
from dtd_yolo.monitoring.alarms import AlarmManager
from tests.monitoring.scenes import (
    BIRD_SCORES,
    DRONE_SCORES,
    MARGINAL_DRONE_SCORES,
    METADATA,
    get_event_types,
    make_frame_detections,
)


def simulate_events(get_objects, seconds=6, frame_rate=30, pan_velocity=(0, 0), **settings):
    """Return the events for `get_objects(time)`, which lists `(x, y, scores)` tuples.

    `pan_velocity` is in pixels per second.
    """
    manager = AlarmManager(METADATA, **settings)
    camera_shift = np.divide(pan_velocity, frame_rate)
    events = []
    for index in range(round(seconds * frame_rate)):
        objects = get_objects(index / frame_rate)
        events += manager.update(make_frame_detections(objects, index, frame_rate, camera_shift))
    return events + manager.end_all_alarms("finished")


def make_linear_flight(x_velocity, scores=DRONE_SCORES):
    return lambda time: [(x_velocity * time, 300, scores)]


@given(st.floats(0, 1500), st.floats(0, 2 * math.pi), st.sampled_from([5, 10, 30, 60]))
def test_alarm_manager_any_velocity_and_frame_rate_gives_one_alarm(speed, heading, frame_rate):
    def get_objects(time):
        x = 900 + speed * math.cos(heading) * time
        y = 500 + speed * math.sin(heading) * time
        return [(x, y, DRONE_SCORES)]

    events = simulate_events(get_objects, seconds=3, frame_rate=frame_rate)
    assert [(event["event"], event["track"]) for event in events] == [("start", 1), ("end", 1)]
    assert events[0]["time"] < 1.5


def test_alarm_manager_other_frame_rate_gives_same_start_time():
    slow_start, _ = simulate_events(make_linear_flight(100), frame_rate=10)
    fast_start, _ = simulate_events(make_linear_flight(100), frame_rate=60)
    assert slow_start["time"] == pytest.approx(fast_start["time"], abs=0.1)


def test_alarm_manager_start_event_has_box_of_confirming_frame():
    start, _ = simulate_events(make_linear_flight(100), frame_rate=10)
    assert start["frame"] > 2
    assert start["box"][0] == pytest.approx(100 * start["time"])


@pytest.mark.parametrize(("gap_seconds", "alarm_count"), [(0.5, 1), (2, 1), (5, 2)])
def test_alarm_manager_gap_within_timeout_continues_alarm(gap_seconds, alarm_count):
    def get_objects(time):
        return [] if 2 < time < 2 + gap_seconds else [(150 * time, 300, DRONE_SCORES)]

    events = simulate_events(get_objects, seconds=10)
    assert get_event_types(events) == ["start", "end"] * alarm_count


def test_alarm_manager_lost_drone_ends_alarm_after_timeout():
    _, end = simulate_events(lambda time: [(50 * time, 300, DRONE_SCORES)] if time < 2 else [])
    assert end["reason"] == "lost"
    assert end["time"] == pytest.approx(5, abs=0.1)


def test_alarm_manager_drone_far_from_lost_alarm_starts_new_alarm():
    def get_objects(time):
        if time < 1:
            return [(100, 100, DRONE_SCORES)]
        return [(1500, 800, DRONE_SCORES)] if time > 2.8 else []

    events = simulate_events(get_objects)
    assert [(event["track"], event["box"][0]) for event in events[:2]] == [(1, 100), (2, 1500)]


def test_alarm_manager_track_reclassified_as_bird_ends_alarm():
    def get_objects(time):
        return [(20 * time, 300, DRONE_SCORES if time < 1 else BIRD_SCORES)]

    _, end = simulate_events(get_objects, seconds=20)
    assert end["reason"] == "lost"
    assert end["time"] < 7


def test_alarm_manager_crossing_drones_keep_their_alarms():
    def get_objects(time):
        return [(100 * time, 300, DRONE_SCORES), (600 - 100 * time, 310, DRONE_SCORES)]

    events = simulate_events(get_objects)
    assert get_event_types(events) == ["start", "start", "end", "end"]
    assert {event["track"]: event["box"][1] for event in events[2:]} == {1: 300, 2: 310}


def test_alarm_manager_intermittent_detections_give_no_alarm():
    assert simulate_events(lambda time: [(300, 300, DRONE_SCORES)] if time % 1 < 0.1 else []) == []


def test_alarm_manager_briefly_misclassified_bird_gives_no_alarm():
    def get_objects(time):
        return [(80 * time, 300, DRONE_SCORES if 3 < time < 3.6 else BIRD_SCORES)]

    assert simulate_events(get_objects) == []


@pytest.mark.parametrize(
    ("x_velocity", "pan_velocity", "alarm_count"),
    [
        pytest.param(200, (200, 0), 0, id="fixed in the scene"),
        pytest.param(0, (200, 0), 0, id="fixed in the image"),
        pytest.param(200, (0, 0), 1, id="moving"),
    ],
)
def test_alarm_manager_marginal_score_alarms_only_if_moving(x_velocity, pan_velocity, alarm_count):
    flight = make_linear_flight(x_velocity, MARGINAL_DRONE_SCORES)
    events = simulate_events(flight, pan_velocity=pan_velocity, sensitivity=0.75)
    assert get_event_types(events) == ["start", "end"] * alarm_count


def test_alarm_manager_hovering_drone_during_pan_gives_one_alarm():
    events = simulate_events(make_linear_flight(250), pan_velocity=(250, 0))
    assert get_event_types(events) == ["start", "end"]


@pytest.mark.parametrize(
    ("sensitivity", "score", "has_alarm"),
    [(0, 0.7, False), (0.5, 0.4, False), (0.5, 0.7, True), (1, 0.4, True)],
)
def test_alarm_manager_higher_sensitivity_accepts_lower_score(sensitivity, score, has_alarm):
    events = simulate_events(make_linear_flight(80, (score, 0)), sensitivity=sensitivity)
    assert bool(events) == has_alarm


@pytest.mark.parametrize(
    ("classes", "expected_label"), [(["bird", "UAV"], "UAV"), (["object"], "object")]
)
def test_alarm_manager_default_class_is_drone_or_only_class(classes, expected_label):
    assert AlarmManager(replace(METADATA, classes=classes)).label == expected_label


def test_alarm_manager_alarm_on_in_any_case_selects_class():
    start, _ = simulate_events(make_linear_flight(80, BIRD_SCORES), alarm_on="Bird")
    assert start["label"] == "bird"


def test_alarm_manager_without_drone_class_raises():
    with pytest.raises(UserError, match="--alarm-on to one of cat, dog"):
        AlarmManager(replace(METADATA, classes=["cat", "dog"]))


@pytest.mark.parametrize(
    ("second_indices", "second_size", "reason"),
    [(range(60, 120), (640, 481), "resized"), (range(60), (640, 480), "restarted")],
)
def test_alarm_manager_discontinuity_ends_alarm(second_indices, second_size, reason):
    manager = AlarmManager(METADATA)
    events = []
    for indices, size in ((range(60), (640, 480)), (second_indices, second_size)):
        for index in indices:
            detections = make_frame_detections([(9, 9, DRONE_SCORES)], index, frame_size=size)
            events += manager.update(detections)
    expected = [(1, None), (1, reason), (2, None)]
    assert [(event["track"], event.get("reason")) for event in events] == expected


def test_alarm_manager_swarm_of_1000_gives_one_alarm_per_drone():
    def get_objects(time):
        return [(45 * x + 30 * time, 40 * y, DRONE_SCORES) for x in range(40) for y in range(25)]

    events = simulate_events(get_objects, seconds=1.5, frame_rate=10)
    assert get_event_types(events) == ["start"] * 1000 + ["end"] * 1000
