import numpy as np
import pytest

from dtd_yolo.monitoring.tracker import Track, Tracker
from tests.monitoring.scenes import DRONE_SCORES, make_frame_detections


def run_tracker(positions_per_frame, frame_rate=10, **detection_settings):
    """Track the `(x, y)` positions of each frame, and return the tracker."""
    tracker = Tracker()
    for frame_index, positions in enumerate(positions_per_frame):
        objects = [(x, y, DRONE_SCORES) for x, y in positions]
        tracker.update(
            make_frame_detections(objects, frame_index, frame_rate, **detection_settings)
        )
    return tracker


def get_hit_counts(tracker):
    return [track.hit_count for track in tracker.tracks]


def test_tracker_boxes_without_overlap_form_one_track():
    assert get_hit_counts(run_tracker([[(50 * index, 100)] for index in range(5)])) == [5]


def test_tracker_box_outside_gating_radius_starts_new_track():
    assert get_hit_counts(run_tracker([[(0, 100)], [(0, 100)], [(200, 100)]])) == [2, 1]


@pytest.mark.parametrize(("box_size", "expected_hit_counts"), [(23, [2]), (25, [1, 1])])
def test_tracker_size_ratio_over_3_starts_new_track(box_size, expected_hit_counts):
    tracker = run_tracker([[(100, 100)]])
    tracker.update(make_frame_detections([(100, 100, DRONE_SCORES)], 1, box_size=box_size))
    assert get_hit_counts(tracker) == expected_hit_counts


@pytest.mark.parametrize(("missed_frame_count", "expected_hit_counts"), [(9, [2]), (11, [1])])
def test_tracker_gap_over_1_second_deletes_track(missed_frame_count, expected_hit_counts):
    positions_per_frame = [[(100, 100)], *[[]] * missed_frame_count, [(100, 100)]]
    assert get_hit_counts(run_tracker(positions_per_frame)) == expected_hit_counts


def test_tracker_frame_interval_over_1_second_keeps_track():
    assert get_hit_counts(run_tracker([[(100, 100)]] * 3, frame_rate=0.5)) == [3]


def test_tracker_two_boxes_near_one_track_match_the_nearer():
    tracker = run_tracker([[(100, 100)], [(130, 100), (105, 100)]])
    assert [track.box[0] for track in tracker.tracks] == [105, 130]


def test_tracker_crossing_objects_keep_their_tracks():
    # Between the last two frames, each object is nearest to the other's previous position.
    positions_per_frame = [[(20 * index, 100), (140 - 20 * index, 104)] for index in range(5)]
    tracker = run_tracker(positions_per_frame)
    assert [track.box[:2].tolist() for track in tracker.tracks] == [[80, 100], [60, 104]]


@pytest.mark.parametrize(
    ("camera_shift", "expected_hit_counts"), [((500, 0), [3]), ((0, 0), [2, 1])]
)
def test_tracker_sudden_pan_keeps_track_only_with_camera_motion(camera_shift, expected_hit_counts):
    tracker = run_tracker([[(100, 100)]] * 2)
    tracker.update(make_frame_detections([(600, 100, DRONE_SCORES)], 2, 10, camera_shift))
    assert get_hit_counts(tracker) == expected_hit_counts


def test_track_predict_positions_after_pan_gives_scene_and_image_predictions():
    (track,) = run_tracker([[(100, 100)], [(130, 100)]], camera_shift=(20, 0)).tracks
    # The center is at x = 134. Per frame, it moves 10 px in the scene and 30 px in the image.
    assert track.predict_positions(time=0.2) == pytest.approx(np.array([[144, 104], [164, 104]]))


@pytest.mark.parametrize(
    ("hit_count", "time", "expected_radius"), [(1, 0.05, 108), (2, 0.1, 43), (2, 1, 158)]
)
def test_track_gating_radius_grows_with_time_up_to_limit(hit_count, time, expected_radius):
    track = Track(np.array([0.0, 0, 8, 8]), np.array(DRONE_SCORES), time=0)
    track.hit_count = hit_count
    assert track.get_gating_radius(time, frame_diagonal=1000) == pytest.approx(expected_radius)


@pytest.mark.parametrize(
    ("object_shift", "camera_shift", "is_moving"), [(10, 0, True), (10, 10, False), (0, 10, False)]
)
def test_track_displacement_needs_motion_in_scene_and_image(object_shift, camera_shift, is_moving):
    positions_per_frame = [[(object_shift * index, 100)] for index in range(10)]
    (track,) = run_tracker(positions_per_frame, camera_shift=(camera_shift, 0)).tracks
    assert (track.displacement > 0.01) == is_moving
