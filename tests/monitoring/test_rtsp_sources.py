import re
import socket
import threading
import time
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import pytest

from benchmarks.rtsp_rig import (
    MEDIAMTX,
    PASSWORD,
    RtspPublisher,
    RtspServer,
    find_free_port,
    write_camera_clip,
)
from dtd_yolo import Camera
from dtd_yolo.media.images import read_image
from dtd_yolo.media.live import decoding
from dtd_yolo.media.video import VideoReader
from dtd_yolo.monitoring import live_processor
from tests.monitoring.scenes import get_event_types, make_flight_frames
from tests.monitoring.servers import TIMEOUT_SECONDS, wait_for_event, wait_until


@pytest.fixture
def start_camera(tmp_path):
    """Start a server with the given MediaMTX settings, and return it and a flight's publisher."""
    if not MEDIAMTX:
        pytest.skip("mediamtx is not installed; `make test` installs it with micromamba")
    with ExitStack() as stack:

        def start(key_frame_interval=10, **settings):
            server = RtspServer(tmp_path, **settings)
            stack.callback(server.kill)
            options = {"g": str(key_frame_interval), "sc_threshold": "0"}
            clip = write_camera_clip(Path("a.mp4"), make_flight_frames(100), 25, **options)
            publisher = RtspPublisher(server, clip)
            stack.callback(publisher.close)
            wait_until(lambda: publisher.connected_at)
            return server, publisher

        yield start


@pytest.fixture
def start_tls_camera(start_camera):
    def start(certificate):
        port = find_free_port()
        server, _ = start_camera(
            rtspEncryption="optional",
            rtspsAddress=f"127.0.0.1:{port}",
            rtspServerCert=str(certificate),
            rtspServerKey=str(certificate.with_suffix(".key")),
        )
        return server.get_url().replace("rtsp:", "rtsps:").replace(str(server.port), str(port))

    return start


@pytest.mark.parametrize(
    ("cause_outage", "end_outage"),
    [(RtspServer.kill, RtspServer.start), (RtspServer.stall, RtspServer.resume)],
)
def test_rtsp_server_outage_ends_alarm_and_recovers(
    cause_outage, end_outage, start_camera, start_watcher
):
    server, _ = start_camera()
    watcher, events = start_watcher(server.get_url())
    wait_for_event("start", events)
    cause_outage(server)
    end, _ = wait_for_event("blind", events)
    assert end["reason"] == "blind"
    end_outage(server)
    recovered = wait_for_event("start", events)[-2]
    assert recovered["event"] == "recovered"
    assert recovered["blind_seconds"] > 0
    watcher.stop()
    assert [event["reason"] for event in events] == ["stopped"]


def test_rtsp_new_resolution_is_recorded_without_password(start_camera, start_watcher, caplog):
    large_clip = write_camera_clip(Path("large.mp4"), make_flight_frames(50, size=(480, 272)), 25)
    server, publisher = start_camera()
    watcher, events = start_watcher(server.get_url(), out="out")
    first_start = wait_for_event("start", events)[-1]
    assert first_start["source"].startswith(f"rtsp://127.0.0.1:{server.port}#")
    assert first_start["utc"].endswith("Z")

    publisher.clip = large_clip
    assert get_event_types(wait_for_event("blind", events)) == ["end", "blind"]
    second_start = wait_for_event("start", events)[-1]
    watcher.stop()
    list(events)
    assert read_image(Path("out", second_start["snapshot"])).shape == (272, 480, 3)
    assert list(VideoReader(Path("out", first_start["clip"])))
    assert list(VideoReader(Path("out", second_start["clip"])))

    file_names = [str(path) for path in Path("out").rglob("*")]
    output_text = "".join([Path("out/events.jsonl").read_text(), caplog.text, *file_names])
    assert PASSWORD[:4] not in output_text


def test_rtsp_wrong_password_is_blind_with_status(start_camera, start_watcher):
    server, _ = start_camera()
    _, events = start_watcher(server.get_url("hunter2"))
    (blind,) = wait_for_event("blind", events)
    assert blind["reason"] == "Server returned 401 Unauthorized"


def test_rtsp_udp_only_camera_is_watched(start_camera, start_watcher):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1] // 2 * 2  # RTP needs an even port, and RTCP the next.
    server, _ = start_camera(
        rtspTransports=["udp"], rtpAddress=f"127.0.0.1:{port}", rtcpAddress=f"127.0.0.1:{port + 1}"
    )
    _, events = start_watcher(server.get_url())
    assert next(events)["event"] == "start"


def test_rtsp_response_slower_than_read_timeout_is_watched(
    start_camera, start_watcher, monkeypatch
):
    monkeypatch.setattr(decoding, "READ_TIMEOUT_SECONDS", 0.8)
    server, _ = start_camera()
    server.stall()
    resume_timer = threading.Timer(1.5, server.resume)
    resume_timer.start()
    _, events = start_watcher(server.get_url())
    assert next(events)["event"] == "start"
    resume_timer.join(TIMEOUT_SECONDS)


def test_rtsp_key_frame_later_than_connecting_timeout_is_watched(
    start_camera, start_watcher, monkeypatch
):
    monkeypatch.setattr(live_processor, "CONNECTING_TIMEOUT_SECONDS", 1.5)
    server, _ = start_camera(key_frame_interval=75)
    time.sleep(0.3)  # Join after the first key frame.
    _, events = start_watcher(server.get_url())
    assert next(events)["event"] == "start"


@pytest.mark.parametrize("is_system_root", [False, True])
def test_rtsps_trusted_certificate_is_watched_without_environment_proxy(
    is_system_root,
    start_tls_camera,
    create_certificate,
    start_watcher,
    environment_proxy,
    monkeypatch,
):
    certificate = create_certificate()
    url = start_tls_camera(certificate)
    if is_system_root:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    camera = Camera(url, ca_file=None if is_system_root else certificate)
    _, events = start_watcher(camera)
    assert next(events)["event"] == "start"


@pytest.mark.parametrize(
    ("name", "has_ca_file", "detail"),
    [("IP:127.0.0.1", False, "self"), ("DNS:other.invalid", True, "it is for another host name")],
)
def test_rtsps_untrusted_certificate_is_named(
    name, has_ca_file, detail, start_tls_camera, create_certificate, start_watcher
):
    certificate = create_certificate(name)
    url = start_tls_camera(certificate)
    _, events = start_watcher(Camera(url, ca_file=certificate if has_ca_file else None))
    assert next(events)["reason"].startswith(f"the TLS certificate was rejected: {detail}")


@pytest.mark.parametrize("has_recovery_points", [True, False])
def test_decode_intra_refresh_joined_late_gives_frames(has_recovery_points, monkeypatch):
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width = 320
    encoder.height = 240
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = Fraction(1, 25)
    encoder.options = {"x264-params": "intra-refresh=1:keyint=25:bframes=0"}
    images = [image // 3 for image in make_flight_frames(75)]
    frames = [av.VideoFrame.from_ndarray(image, "bgr24") for image in images]
    packets = [packet for frame in [*frames, None] for packet in encoder.encode(frame)]
    # H.264 NAL unit types: 1 is a non-IDR slice, 6 is SEI, 7 is SPS and 8 is PPS.
    slice_types = {1, 6} if has_recovery_points else {1}
    parameter_set_types = {7, 8}
    with Path("joined.h264").open("wb") as file:
        for index, packet in enumerate(packets):
            kept_types = parameter_set_types | (slice_types if index >= 10 else set())
            units = re.split(b"\0\0\1", bytes(packet))[1:]
            file.writelines(b"\0\0\1" + unit for unit in units if unit[0] & 31 in kept_types)
    monkeypatch.setattr(decoding, "MIN_REFRESH_SECONDS", 0)
    with av.open("joined.h264") as container:
        decoded_frames = list(filter(None, decoding.decode_frames(container, read_timeout=30)))
    assert 25 < len(decoded_frames) < 50
    assert abs(decoded_frames[-1].to_bgr().astype(int) - images[-1]).mean() < 4
