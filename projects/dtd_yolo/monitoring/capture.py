"""Receive a live source's frames on a thread that reconnects after every failure."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dtd_yolo.media.live.decoding import LiveFrame
from dtd_yolo.media.live.failures import (
    AccessDeniedError,
    RecordingEndedError,
    StreamError,
    UnusableResponseError,
)
from dtd_yolo.media.live.source import LiveSource
from dtd_yolo.monitoring.image_faults import FreezeDetector
from dtd_yolo.monitoring.rate_limiter import RateLimiter

RETRY_SECONDS = 0.5
# A server that keeps responding without video is retried after this fraction of the outage so far.
BACKOFF_FRACTION = 0.2
MAX_BACKOFF_SECONDS = 10.0
# Cameras lock an account after a few wrong passwords in quick succession.
ACCESS_DENIED_RETRY_SECONDS = 30.0


@dataclass(frozen=True)
class CapturedFrame:
    """Hold a received frame, which `to_bgr` converts on demand.

    Attributes:
        index: the number of frames received before it, including skipped and dropped ones.
        arrival_time: in seconds, on the monotonic clock.
    """

    index: int
    arrival_time: float
    to_bgr: Callable[[], np.ndarray]
    is_frozen: bool


def get_retry_delay(failure: StreamError, outage_seconds: float) -> float:
    """Return the seconds to wait before reconnecting."""
    if isinstance(failure, AccessDeniedError):
        return ACCESS_DENIED_RETRY_SECONDS
    if isinstance(failure, UnusableResponseError):
        return min(max(BACKOFF_FRACTION * outage_seconds, RETRY_SECONDS), MAX_BACKOFF_SECONDS)
    return RETRY_SECONDS


class StreamCapture:
    """Keep only the newest frame, so that latency cannot accumulate.

    Args:
        fps: frames beyond this rate are skipped, and do not count as dropped.

    Attributes:
        dropped_count: frames that were replaced by a newer one before they were read.
        last_video_time: when a frame, or video that precedes the first key frame, last arrived.
    """

    def __init__(
        self,
        source: LiveSource,
        fps: float | None,
        freeze_detector: FreezeDetector,
        stop_event: threading.Event,
    ) -> None:
        self._source = source
        self._freeze_detector = freeze_detector
        self._stop_event = stop_event
        self._rate_limiter = RateLimiter(fps)
        self._condition = threading.Condition()
        self._newest_frame: CapturedFrame | None = None
        self._failure: StreamError | None = None
        self.received_count = 0
        self.dropped_count = 0
        self.last_video_time = time.monotonic()

    def run(self) -> None:
        """Receive frames until `stop_event` is set or a recording ends."""
        while not self._stop_event.is_set():
            try:
                self._receive_frames()
            except StreamError as failure:
                self._store_failure(failure)
                if isinstance(failure, RecordingEndedError):
                    return
                outage_seconds = time.monotonic() - self.last_video_time
                self._stop_event.wait(get_retry_delay(failure, outage_seconds))

    def wait_for_frame(self, timeout: float) -> CapturedFrame | StreamError | None:
        """Remove and return the pending failure or else frame, or return None after `timeout`."""
        with self._condition:
            self._condition.wait_for(lambda: self._newest_frame or self._failure, timeout)
            if failure := self._failure:
                self._failure = None
                return failure
            frame = self._newest_frame
            self._newest_frame = None
            return frame

    def _receive_frames(self) -> None:
        for frame in self._source.iter_frames():
            self.last_video_time = time.monotonic()
            if frame:
                self._store_frame(frame, self.last_video_time)
            if self._stop_event.is_set():
                return

    def _store_frame(self, frame: LiveFrame, arrival_time: float) -> None:
        is_frozen = self._freeze_detector.update(frame.luma, frame.is_key_frame, arrival_time)
        frame_index = self.received_count
        self.received_count += 1
        if not self._rate_limiter.accept_frame(arrival_time):
            return
        with self._condition:
            if self._newest_frame is not None:
                self.dropped_count += 1
            self._newest_frame = CapturedFrame(frame_index, arrival_time, frame.to_bgr, is_frozen)
            self._condition.notify()

    def _store_failure(self, failure: StreamError) -> None:
        with self._condition:
            self._failure = failure
            # An unread frame would be misinterpreted as the stream's recovery.
            self._newest_frame = None
            self._condition.notify()
