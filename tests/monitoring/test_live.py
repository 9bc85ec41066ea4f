import signal
import threading
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from benchmarks.rtsp_rig import find_free_port
from dtd_yolo.cli.signals import handle_stop_signals
from dtd_yolo.media.live import source
from dtd_yolo.media.live.decoding import LiveFrame
from dtd_yolo.monitoring import image_faults, live_processor
from dtd_yolo.monitoring.capture import StreamCapture
from tests.helpers import write_timed_video
from tests.monitoring.scenes import get_event_types, make_flight_frames
from tests.monitoring.servers import TIMEOUT_SECONDS, send_motion_jpeg, wait_for_event


def test_watcher_unreachable_camera_does_not_stop_other_sources(serve_http, start_watcher):
    unreachable_url = f"rtsp://127.0.0.1:{find_free_port()}"
    live_url = serve_http(send_motion_jpeg).url
    video = write_timed_video(Path("v.mp4"), make_flight_frames(40))
    _, events = start_watcher(unreachable_url, live_url, video)
    first_events = {}
    while len(first_events) < 3:
        event = next(events)
        first_events.setdefault(event["source"], event["event"])
    assert first_events == {unreachable_url: "blind", live_url: "start", "v.mp4": "start"}


def test_watcher_source_without_frames_is_a_failure(start_watcher):
    url = f"rtsp://127.0.0.1:{find_free_port()}"
    watcher, events = start_watcher(url)
    wait_for_event("blind", events)
    watcher.stop()
    list(events)
    assert list(map(str, watcher.failures)) == [f"{url}: no frame was analysed: Connection refused"]


def test_watcher_signal_delivered_to_other_thread_ends_idle_loop(start_watcher):
    watcher, events = start_watcher(f"rtsp://127.0.0.1:{find_free_port()}")
    wait_for_event("blind", events)
    timer = threading.Timer(0.5, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM))
    start_time = time.monotonic()
    with handle_stop_signals(watcher.stop):
        timer.start()
        remaining_events = list(events)
        timer.join(TIMEOUT_SECONDS)
    assert remaining_events == []
    # Without the signal, `start_watcher` stops the watcher after twice this timeout.
    assert time.monotonic() - start_time < TIMEOUT_SECONDS


@pytest.fixture
def set_device_images(monkeypatch):
    """Make every local camera return `images`, from the first at each connection."""

    def set_images(images):
        class FakeVideoCapture:
            def __init__(self, _):
                self.images = iter(images)

            def read(self):
                time.sleep(0.02)
                return True, next(self.images, None)

            def set(self, *_):
                pass

            def release(self):
                pass

        monkeypatch.setattr(cv2, "VideoCapture", FakeVideoCapture)

    return set_images


def test_local_camera_failure_reconnects(set_device_images, start_watcher):
    set_device_images(make_flight_frames(50))
    _, events = start_watcher("3")
    event_types = get_event_types(wait_for_event("recovered", events))
    assert event_types == ["start", "end", "blind", "recovered"]


def test_local_camera_on_opencv_4_10_is_read(set_device_images, start_watcher, monkeypatch):
    monkeypatch.setattr(cv2, "utils", SimpleNamespace())
    monkeypatch.setattr(cv2, "setLogLevel", lambda _: None, raising=False)
    set_device_images(make_flight_frames(50))
    _, events = start_watcher("3")
    assert next(events)["event"] == "start"


@pytest.mark.parametrize(
    ("fault", "level"), [("frozen", None), ("black", 5), ("white", 255), ("covered", 70)]
)
def test_live_image_fault_ends_alarm_until_recovery(
    fault, level, set_device_images, start_watcher, monkeypatch
):
    monkeypatch.setattr(live_processor, "SIGNAL_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(image_faults, "FROZEN_SECONDS", 0.5)
    images = make_flight_frames(40)
    faulty_image = images[-1] if level is None else np.full_like(images[0], level)
    set_device_images(images + [faulty_image] * 40 + images)
    _, events = start_watcher("0")
    received_events = wait_for_event("recovered", events)
    assert [(event["event"], event.get("reason")) for event in received_events] == [
        ("start", None),
        ("end", "blind"),
        ("blind", f"the picture is {fault}"),
        ("recovered", None),
    ]


def test_live_unexpected_exception_is_blind_without_its_message(monkeypatch, start_watcher):
    monkeypatch.setattr(source, "iter_device_frames", Mock(side_effect=KeyError("hunter2")))
    _, events = start_watcher("0")
    assert next(events)["reason"] == "the connection failed (KeyError)"


@pytest.mark.parametrize(("fps", "expected_index", "dropped_count"), [(None, 10, 10), (1, 0, 0)])
def test_stream_capture_burst_keeps_one_frame_and_counts_drops(fps, expected_index, dropped_count):
    stop_event = threading.Event()

    def iter_frames():
        for index in range(11):
            if index == 10:
                stop_event.set()
            yield LiveFrame(partial(np.array, index), np.zeros((8, 8), np.uint8))

    live_source = SimpleNamespace(iter_frames=iter_frames)
    capture = StreamCapture(live_source, fps, image_faults.FreezeDetector(), stop_event)
    capture.run()
    assert capture.wait_for_frame(timeout=0).to_bgr() == expected_index
    assert capture.wait_for_frame(timeout=0) is None
    assert capture.dropped_count == dropped_count
