"""Read video over HTTP: a live stream, a playlist, a recording or a snapshot to poll."""

import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

from dtd_yolo.media.live import decoding
from dtd_yolo.media.live.decoding import LiveFrame, LiveFrames
from dtd_yolo.media.live.failures import RecordingEndedError, UnusableResponseError
from dtd_yolo.media.live.http_client import HttpBody, HttpClient

DEFAULT_SNAPSHOT_FPS = 5.0
DURATION_TOLERANCE_SECONDS = 1.0


def iter_http_frames(client: HttpClient, fps: float | None) -> LiveFrames:
    """Yield one response's frames. While each response is a single image, poll at `fps`."""
    is_snapshot = True
    while is_snapshot:
        next_poll_time = time.monotonic() + 1 / (fps or DEFAULT_SNAPSHOT_FPS)
        with closing(HttpBody(client, client.url.to_string(with_credentials=False))) as body:
            if body.head.startswith(b"#EXTM3U"):
                yield from _iter_playlist_frames(client, body)
                return
            is_snapshot = yield from _iter_body_frames(body)
        if is_snapshot:
            time.sleep(max(0, next_poll_time - time.monotonic()))


def _iter_body_frames(body: HttpBody) -> Generator[LiveFrame | None, None, bool]:
    """Yield the body's frames, and return whether it was a single image."""
    import av

    with _open_container(body) as container:
        body.set_timeout(decoding.READ_TIMEOUT_SECONDS)
        is_image_format = container.format.name.endswith(("_pipe", "jpeg", "image2"))
        # FFmpeg gives a live fragmented MP4 the duration of its first fragment.
        has_duration = container.duration and not (body.is_fragmented_mp4 or is_image_format)
        duration = container.duration / av.time_base if has_duration else None
        frames = decoding.decode_frames(container, decoding.READ_TIMEOUT_SECONDS)
        if body.length or duration:
            frames = decoding.throttle_to_realtime(frames)
        frame_count = 0
        first_timestamp = None
        played_seconds = 0.0
        try:
            for frame in frames:
                if frame:
                    frame_count += 1
                    timestamp = frame.timestamp or 0.0
                    if first_timestamp is None:
                        first_timestamp = timestamp
                    played_seconds = timestamp - first_timestamp
                yield frame
        except (av.FFmpegError, TimeoutError) as error:
            body.error = body.error or error
    if frame_count == 1 and is_image_format and not body.error:
        return True
    has_reached_duration = (
        duration is not None and abs(duration - played_seconds) < DURATION_TOLERANCE_SECONDS
    )
    is_finite_file = body.length and (duration or not body.error)
    if frame_count and (has_reached_duration or is_finite_file):
        raise RecordingEndedError(is_complete=has_reached_duration or not body.error)
    if body.error:
        raise body.error
    if not frame_count:
        raise UnusableResponseError("the response has no decodable video")
    return False


def _open_container(body: HttpBody) -> Any:
    import av

    format_name = "mpjpeg" if body.content_type.startswith("multipart/") else None
    # The body is already open, and must not make FFmpeg open anything else.
    options = decoding.PROBE_OPTIONS | {"protocol_whitelist": "none"}
    try:
        return av.open(body, "r", format_name, options)
    except av.FFmpegError:
        raise body.error or UnusableResponseError("the response is not video or an image") from None


def _iter_playlist_frames(client: HttpClient, playlist: HttpBody) -> LiveFrames:
    import av

    playlist.name = playlist.url  # Entries are resolved against it.
    options = decoding.PROBE_OPTIONS | {"protocol_whitelist": "http,https,tcp,tls,crypto"}
    timeout = decoding.OPEN_TIMEOUT_SECONDS
    if client.url.scheme == "http" and not client.proxy:
        # FFmpeg's HTTP client also decrypts segments. It skips a proxy that is not a URL.
        url = client.url.to_string(with_credentials=True)
        container = av.open(url, "r", "hls", options | {"http_proxy": "none"}, timeout=timeout)
    else:
        # FFmpeg would fetch segments without the CA file.
        container = av.open(
            playlist,
            "r",
            "hls",
            options | {"http_persistent": "0", "http_multiple": "0"},
            timeout=timeout,
            io_open=lambda url, *_: HttpBody(client, url),
        )
    with container:
        is_recording = bool(container.duration)
        yield from decoding.throttle_to_realtime(decoding.decode_frames(container, timeout))
    if is_recording:
        raise RecordingEndedError(is_complete=True)
