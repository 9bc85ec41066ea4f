from pathlib import Path

import pytest

from dtd_yolo import Watcher
from tests.helpers import write_video
from tests.monitoring.scenes import RedPixelBackend, make_flight_frames


def collect_flight_events(name):
    path = write_video(Path(name), make_flight_frames(40), rate=10, max_b_frames=2)
    events = Watcher(path, model=RedPixelBackend())
    return [(event["event"], event["frame"], event["time"]) for event in events]


@pytest.mark.parametrize("suffix", [".avi", ".asf", ".mkv", ".ts", ".h264"])
def test_watcher_any_container_gives_the_events_of_mp4(suffix):
    expected = collect_flight_events("flight.mp4")
    assert [event_type for event_type, _, _ in expected] == ["start", "end"]
    assert collect_flight_events(f"flight{suffix}") == expected
