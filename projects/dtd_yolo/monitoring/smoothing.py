"""Compute exponential moving averages (EMAs) that do not depend on the frame rate."""

import math

import numpy as np

# The time constants of a track's confidence, and of its class.
SHORT_TERM_SECONDS = 0.35
LONG_TERM_SECONDS = 3.0


def compute_ema_weight(elapsed_seconds: float, time_constant: float) -> float:
    """Return the weight of a sample that arrives `elapsed_seconds` after the previous one."""
    return 1 - math.exp(-elapsed_seconds / time_constant)


class ScoreEMA:
    """Average a track's (C,) class scores over two time constants, starting from 0."""

    def __init__(self, class_count: int) -> None:
        self.short_term = np.zeros(class_count)
        self.long_term = np.zeros(class_count)

    def update(self, scores: np.ndarray | float, elapsed_seconds: float) -> None:
        """Add one frame's `scores`, which are 0 if the track was not detected."""
        short_term_weight = compute_ema_weight(elapsed_seconds, SHORT_TERM_SECONDS)
        long_term_weight = compute_ema_weight(elapsed_seconds, LONG_TERM_SECONDS)
        self.short_term += short_term_weight * (scores - self.short_term)
        self.long_term += long_term_weight * (scores - self.long_term)
