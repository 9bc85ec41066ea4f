"""Limit the rate of analyzed frames."""

import math

# Timestamps are often rounded to milliseconds.
TOLERANCE_SECONDS = 1e-3


class RateLimiter:
    """Select at most `fps` frames per second by timestamp, so that the choice is deterministic.

    >>> limiter = RateLimiter(10)
    >>> [index for index in range(11) if limiter.accept_frame(index / 25)]
    [0, 3, 5, 8, 10]
    """

    def __init__(self, fps: float | None) -> None:
        self._period_seconds = 1 / fps if fps else 0.0
        self._next_time = math.inf
        self._previous_time = math.inf

    def accept_frame(self, time: float) -> bool:
        """Return whether to analyze the frame at `time`, in seconds."""
        if time < self._previous_time:  # The first frame, or timestamps that restarted.
            self._next_time = time
        self._previous_time = time
        if time < self._next_time - TOLERANCE_SECONDS:
            return False
        self._next_time = max(
            self._next_time + self._period_seconds, time + self._period_seconds / 2
        )
        return True
