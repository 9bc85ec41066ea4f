"""Decode a stream that may be joined at any packet."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dtd_yolo.media.frames import FrameConverter
from dtd_yolo.media.images import MAX_PIXELS, check_size
from dtd_yolo.media.live.failures import UnusableResponseError
from dtd_yolo.media.video import select_video_stream

OPEN_TIMEOUT_SECONDS = 30.0
READ_TIMEOUT_SECONDS = 3.0
# Audio alone, or damaged packets, may keep a connection open for this long.
VIDEO_TIMEOUT_SECONDS = 30.0
# An intra-refresh stream has no key frames. Its frames are used after the first of these delays if
# the decoder's gray placeholder for missing references is gone, and after the second regardless.
MIN_REFRESH_SECONDS = 3.0
KEY_FRAME_TIMEOUT_SECONDS = 25.0
PLACEHOLDER_LEVEL = 130
PLACEHOLDER_TOLERANCE = 16
MAX_PLACEHOLDER_FRACTION = 0.25
# Throttling waits at most this long for one frame, and falls at most this far behind.
MAX_THROTTLE_SECONDS = 1.0
PROBE_OPTIONS = {"analyzeduration": "200000", "fpsprobesize": "0"}
PLANAR_FORMATS = {"gray", "yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p"}


@dataclass(frozen=True)
class LiveFrame:
    """Hold a decoded frame. `to_bgr` converts it on demand, so skipped frames are not converted.

    Attributes:
        luma: the (H, W) uint8 brightness plane.
        timestamp: in seconds, if the stream has one.
    """

    to_bgr: Callable[[], np.ndarray]
    luma: np.ndarray
    is_key_frame: bool = True
    timestamp: float | None = None


# None means that video is arriving, but that no key frame has yet.
LiveFrames = Iterator[LiveFrame | None]


def decode_frames(container: Any, read_timeout: float) -> LiveFrames:
    """Yield the frames of a PyAV container, from the first that is complete."""
    stream = select_video_stream(container)
    if stream is None or stream.cctx is None:
        raise UnusableResponseError("the stream has no video that can be decoded")
    converter = FrameConverter()
    is_synchronized = False
    start_time = time.monotonic()
    for frame in _decode_packets(container, stream, read_timeout):
        elapsed_seconds = time.monotonic() - start_time
        if frame is not None:
            check_size(frame.width, frame.height, "the stream")
            if not is_synchronized:
                is_synchronized = _is_complete(frame, stream.cctx.name, elapsed_seconds)
        if is_synchronized and frame is not None:
            yield LiveFrame(
                partial(converter, frame), _get_luma(frame), frame.key_frame, frame.time
            )
        elif not is_synchronized and elapsed_seconds < KEY_FRAME_TIMEOUT_SECONDS:
            yield None


def _decode_packets(container: Any, stream: Any, read_timeout: float) -> Iterator[Any | None]:
    """Yield PyAV frames, and None for each video packet that gives no frame."""
    import av

    stream.cctx.thread_type = "SLICE"  # Frame threads would delay every frame.
    stream.cctx.options |= {"max_pixels": str(MAX_PIXELS), "flags2": "+showall"}
    read_start_time = time.monotonic()
    last_frame_time = read_start_time
    for packet in container.demux():
        # A read that times out first returns the packet that the parser was still holding.
        if time.monotonic() - read_start_time >= read_timeout:
            raise TimeoutError
        if time.monotonic() - last_frame_time > VIDEO_TIMEOUT_SECONDS:
            raise UnusableResponseError(f"no decodable video for {VIDEO_TIMEOUT_SECONDS:g} s")
        if packet.stream is stream:
            frames = []
            with suppress(av.InvalidDataError):
                frames = packet.decode()
            yield from frames or [None]
            if frames:
                last_frame_time = time.monotonic()
        read_start_time = time.monotonic()


def _is_complete(frame: Any, codec_name: str, elapsed_seconds: float) -> bool:
    # These decoders mark every frame that depends on a missing reference.
    is_recovered = codec_name in ("h264", "hevc") and not frame.is_corrupt
    if frame.key_frame or is_recovered or elapsed_seconds >= KEY_FRAME_TIMEOUT_SECONDS:
        return True
    if elapsed_seconds < MIN_REFRESH_SECONDS:
        return False
    thumbnail = frame.reformat(32, 18, "bgr24", interpolation="POINT").to_ndarray().astype(int)
    is_placeholder = (abs(thumbnail - PLACEHOLDER_LEVEL) <= PLACEHOLDER_TOLERANCE).all(-1)
    return bool(is_placeholder.mean() <= MAX_PLACEHOLDER_FRACTION)


def _get_luma(frame: Any) -> np.ndarray:
    if frame.format.name not in PLANAR_FORMATS:
        return frame.reformat(format="gray").to_ndarray()
    plane = frame.planes[0]
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[:, : plane.width]


def throttle_to_realtime(frames: LiveFrames) -> LiveFrames:
    """Yield frames at their timestamps' rate, or most of a file or segment would be dropped."""
    scheduled_time = time.monotonic()
    previous_timestamp = None
    for frame in frames:
        if frame and frame.timestamp is not None:
            interval = 0.0 if previous_timestamp is None else frame.timestamp - previous_timestamp
            interval = min(max(interval, 0), MAX_THROTTLE_SECONDS)
            scheduled_time = max(scheduled_time + interval, time.monotonic() - MAX_THROTTLE_SECONDS)
            previous_timestamp = frame.timestamp
            time.sleep(max(0, scheduled_time - time.monotonic()))
        yield frame
