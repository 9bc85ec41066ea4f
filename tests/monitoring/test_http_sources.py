import base64
import hashlib
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from urllib.request import parse_http_list, parse_keqv_list

import av
import numpy as np
import pytest

from dtd_yolo import Camera
from dtd_yolo.media.live.failures import RecordingEndedError, StreamError
from dtd_yolo.media.live.source import LiveSource
from dtd_yolo.monitoring.capture import get_retry_delay
from tests.helpers import write_timed_video
from tests.monitoring.scenes import get_event_types, make_flight_frames
from tests.monitoring.servers import encode_jpeg, send_motion_jpeg, send_response, wait_for_event


def read_to_end(url, **settings):
    """Return the number of frames of one connection, and the failure that ended it."""
    frame_count = 0
    with pytest.raises(StreamError) as error_info:
        for frame in LiveSource(url, **settings).iter_frames():
            frame_count += frame is not None
    return frame_count, error_info.value


def read_first_frame(url, **settings):
    return next(filter(None, LiveSource(url, **settings).iter_frames())).to_bgr()


def encode_video(name, images=None, **options):
    path = write_timed_video(Path(name), images or make_flight_frames(10), options=options)
    return path.read_bytes()


def send_file(request):
    send_response(request, Path(request.path[1:]).read_bytes())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("v.mp4", {"movflags": "empty_moov", "frag_duration": "80000"}),
        ("v.mp4", {"frag_duration": "80000"}),
        ("v.mkv", {"live": "1"}),
        ("v.ts", {}),
    ],
)
def test_http_live_stream_end_is_not_a_recording(name, options, serve_http):
    body = encode_video(name, **options)
    camera = serve_http(partial(send_response, body=body, has_length=False))
    frame_count, failure = read_to_end(camera.url)
    assert frame_count == 10
    assert type(failure) is StreamError


@pytest.mark.parametrize(
    ("name", "options", "has_length"),
    [
        ("v.mp4", {}, True),
        ("v.mp4", {"movflags": "faststart"}, False),
        ("v.mp4", {"movflags": "empty_moov", "frag_duration": "80000"}, True),
        ("v.mkv", {}, False),
        ("v.ts", {}, True),
    ],
)
def test_http_recording_end_is_final(name, options, has_length, serve_http):
    noise = list(np.random.default_rng(0).integers(0, 255, (5, 240, 320, 3), np.uint8))
    body = encode_video(name, noise, **options)
    camera = serve_http(partial(send_response, body=body, has_length=has_length))
    frame_count, failure = read_to_end(camera.url)
    assert frame_count == 5
    assert isinstance(failure, RecordingEndedError)


def test_watcher_http_recording_plays_once(serve_http, start_watcher):
    encode_video("v.mp4", make_flight_frames(35))
    _, events = start_watcher(serve_http(send_file).url + "/v.mp4")
    assert get_event_types(events) == ["start", "end", "blind"]


def test_watcher_live_fragmented_mp4_reconnects(serve_http, start_watcher):
    body = encode_video("v.mp4", movflags="empty_moov", frag_duration="80000")

    def send_slowly(request):
        send_response(request, body, has_length=False)
        time.sleep(0.3)

    _, events = start_watcher(serve_http(send_slowly).url)
    assert get_event_types(wait_for_event("recovered", events)) == ["blind", "recovered"]


def test_watcher_snapshot_url_is_polled_at_fps(serve_http, start_watcher):
    snapshots = cycle(map(encode_jpeg, make_flight_frames(50)))
    request_times = []

    def send_snapshot(request):
        request_times.append(time.monotonic())
        send_response(request, next(snapshots))

    _, events = start_watcher(serve_http(send_snapshot).url + "/snapshot.jpg", fps=10)
    assert next(events)["event"] == "start"
    assert np.median(np.diff(request_times)) == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(
    ("status", "body", "reason", "delay_seconds"),
    [
        (401, b"", "Server returned 401 Unauthorized", 30),
        (403, b"", "Server returned 403 Forbidden", 30),
        (429, b"", "Server returned 429 Too Many Requests", 30),
        (404, b"", "Server returned 404 Not Found", 10),
        (200, b"<html>Log in</html>", "the response is not video or an image", 10),
    ],
)
def test_http_refusal_backs_off(status, body, reason, delay_seconds, serve_http):
    _, failure = read_to_end(serve_http(partial(send_response, body=body, status=status)).url)
    assert str(failure) == reason
    assert get_retry_delay(failure, outage_seconds=600) == delay_seconds


def compute_md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


def has_valid_credentials(scheme, request):
    credentials = request.headers.get("Authorization", "").removeprefix(f"{scheme} ")
    if scheme == "Basic" or not credentials:
        return credentials == base64.b64encode("admin:p#/?@ß".encode()).decode()
    fields = parse_keqv_list(parse_http_list(credentials))
    user_hash = compute_md5("admin", "cam", "p#/?@ß")
    request_hash = compute_md5("GET", request.path)
    expected = compute_md5(user_hash, "n", fields["nc"], fields["cnonce"], "auth", request_hash)
    return fields["response"] == expected


def require_login(scheme, request):
    """Accept the user `admin` with the password `p#/?@ß`."""
    if has_valid_credentials(scheme, request):
        send_response(request, encode_jpeg(make_flight_frames(1)[0]))
    else:
        challenge = ("WWW-Authenticate", f'{scheme} realm="cam", nonce="n", qop="auth"')
        send_response(request, status=401, headers=[challenge])


@pytest.mark.parametrize("scheme", ["Basic", "Digest"])
def test_http_encoded_password_is_challenged_once(scheme, serve_http):
    camera = serve_http(partial(require_login, scheme))
    url = camera.url.replace("http://", "HTTP://admin:p%23%2F%3F@ß@") + "/a?b=1"
    assert len(list(islice(LiveSource(url, fps=100).iter_frames(), 3))) == 3
    assert len(camera.requests) == 4


def test_http_wrong_password_is_sent_once(serve_http):
    camera = serve_http(partial(require_login, "Digest"))
    read_to_end(camera.url.replace("//", "//admin:wrong@"))
    assert len(camera.requests) == 2


def test_http_redirect_to_another_host_gets_no_credentials(serve_http):
    other_server = serve_http(partial(require_login, "Basic"))
    location = ("Location", other_server.url.replace("127.0.0.1", "localhost"))
    camera = serve_http(partial(send_response, status=302, headers=[location]))
    read_to_end(camera.url.replace("//", "//admin:secret@"))
    assert [request.headers["Authorization"] for request in other_server.requests] == [None]


def test_https_certificate_in_system_roots_connects(serve_http, create_certificate, monkeypatch):
    certificate = create_certificate()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert read_first_frame(serve_http(send_motion_jpeg, certificate).url).shape == (240, 320, 3)


def test_https_unknown_certificate_is_named(serve_http, create_certificate):
    _, failure = read_to_end(serve_http(send_motion_jpeg, create_certificate()).url)
    assert "certificate was rejected: self" in str(failure)


def test_https_certificate_for_another_host_is_named(serve_http, create_certificate):
    certificate = create_certificate("DNS:other.invalid")
    _, failure = read_to_end(serve_http(send_motion_jpeg, certificate).url, ca_file=certificate)
    assert str(failure) == "the TLS certificate was rejected: it is for another host name"


@pytest.mark.parametrize("is_tls", [False, True])
def test_hls_recording_is_read_without_environment_proxy(
    is_tls, serve_http, create_certificate, environment_proxy
):
    with av.open("v.m3u8", "w", options={"hls_time": "0.2", "hls_list_size": "0"}) as container:
        stream = container.add_stream("libx264", 25, {"g": "5"}, width=320, height=240)
        for image in [*make_flight_frames(10), None]:
            frame = None if image is None else av.VideoFrame.from_ndarray(image, "bgr24")
            container.mux(stream.encode(frame))
    certificate = create_certificate() if is_tls else None
    url = serve_http(send_file, certificate).url + "/v.m3u8"
    frame_count, failure = read_to_end(url, ca_file=certificate)
    assert frame_count == 10
    assert isinstance(failure, RecordingEndedError)


def test_watcher_environment_proxy_is_unused(serve_http, start_watcher, environment_proxy):
    webhook = serve_http(send_response)
    watcher, events = start_watcher(serve_http(send_motion_jpeg).url, webhook=webhook.url)
    assert next(events)["event"] == "start"
    watcher.stop()
    list(events)
    assert len(webhook.requests) == 2
    assert environment_proxy.requests == []


def test_watcher_configured_proxy_is_used(serve_http, start_watcher, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    target = serve_http(send_response)
    camera_proxy = serve_http(send_motion_jpeg)
    webhook_proxy = serve_http(send_response)
    camera = Camera(f"{target.url}/video", proxy=camera_proxy.url)
    watcher, events = start_watcher(camera, webhook=target.url, webhook_proxy=webhook_proxy.url)
    next(events)
    watcher.stop()
    list(events)
    assert camera_proxy.requests[0].path == f"{target.url}/video"
    assert len(webhook_proxy.requests) == 2
    assert target.requests == []
