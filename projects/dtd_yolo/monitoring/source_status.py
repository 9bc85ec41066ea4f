"""Describe the state and throughput of one source."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Literal

FRAME_RATE_WINDOW_SECONDS = 2.0

SourceState = Literal["waiting", "connecting", "watching", "blind", "done", "failed"]


@dataclass
class SourceStatus:
    """Hold one source's state and counters, which its processing thread updates.

    Attributes:
        source: the source's name.
        frames: the number of analyzed frames.
        dropped: the number of live frames that a newer frame replaced before analysis.
        lags: the seconds from arrival to result, for the latest live frames.
        finished_at: the monotonic times at which the latest frames were completed.
    """

    source: str
    state: SourceState = "waiting"
    frames: int = 0
    dropped: int = 0
    open_alarms: int = 0
    lags: deque[float] = field(default_factory=lambda: deque(maxlen=10_000), repr=False)
    finished_at: deque[float] = field(default_factory=lambda: deque(maxlen=1000), repr=False)

    @property
    def frames_per_second(self) -> float:
        window_start = time.monotonic() - FRAME_RATE_WINDOW_SECONDS
        frame_count = sum(timestamp > window_start for timestamp in self.finished_at.copy())
        return frame_count / FRAME_RATE_WINDOW_SECONDS
