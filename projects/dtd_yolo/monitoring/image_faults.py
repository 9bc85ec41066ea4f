"""Detect a live image that is frozen, black, white or covered."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from dtd_yolo.monitoring.smoothing import compute_ema_weight

FROZEN_SECONDS = 5.0
MIN_REPEATED_KEY_FRAMES = 2
# This timeout covers a stream with too few key frames to compare.
UNCHANGED_TIMEOUT_SECONDS = 60.0
# An encoder also varies a frozen image, but stays below each of these three limits: a difference
# in gray levels, a count of consecutive changed frames, and a fraction of the edge pixels that
# change between key frames.
MIN_MOTION_CONTRAST = 40
MIN_CHANGED_FRAMES = 15
MIN_NOISY_EDGE_FRACTION = 0.05
# Differences up to this many gray levels do not count toward `MIN_CHANGED_FRAMES`.
MAX_ROUNDING_ERROR = 1
# Without a step of this many gray levels between two pixels, compression can remove all noise.
MIN_EDGE_CONTRAST = 12
ROW_STRIDE = 4

TILE_GRID = (32, 18)
SAMPLES_PER_TILE_SIDE = 6
# These limits are gray levels of tiles. The darkest and brightest 5% of the tiles are excluded,
# because they may contain burnt-in text.
MAX_BLACK_LEVEL = 24
MAX_DIM_LEVEL = 100
MIN_WHITE_LEVEL = 245
MAX_FLAT_RANGE = 8
MAX_COVERED_RANGE = 40
MAX_COVERED_DETAIL = 12
MIN_SKY_LEVEL = 50
MIN_SKY_BLUENESS = 8
# Detail counts as lost below this fraction of its moving average.
LOST_DETAIL_FRACTION = 0.3
DETAIL_EMA_SECONDS = 10.0


class FreezeDetector:
    """Detect a frozen image by comparing every decoded frame of a source.

    A static H.264 scene also repeats exactly, in skip frames. But each of its key frames encodes
    new sensor noise, so an image is frozen only if key frames repeat too.

    Args:
        ignored_polygons: (P, 2) fractions of the frame, such as a clock, that are not compared.
    """

    def __init__(self, ignored_polygons: Sequence[np.ndarray] = ()) -> None:
        self._ignored_polygons = ignored_polygons
        self._previous_frame = np.empty((0, 0), np.uint8)
        self._previous_key_frame = self._previous_frame
        self._mask: np.ndarray | None = None
        self._last_change_time = math.inf
        self._last_activity_time = math.inf
        self._changed_frame_count = 0
        self._repeated_key_frame_count = 0

    def update(self, luma: np.ndarray, is_key_frame: bool, time: float) -> bool:
        """Return whether the image is frozen as of this (H, W) uint8 frame."""
        rows = luma[::ROW_STRIDE]
        if rows.shape != self._previous_frame.shape:
            self._mask = self._build_mask(rows.shape)
        difference = self._get_max_difference(rows, self._previous_frame)
        if difference > 0:
            self._last_change_time = time
        if difference > MAX_ROUNDING_ERROR:
            self._changed_frame_count += 1
        else:
            self._changed_frame_count = 0
        if self._has_activity(rows, is_key_frame, difference):
            self._last_activity_time = time
            self._repeated_key_frame_count = 0
        elif is_key_frame:
            self._repeated_key_frame_count += 1
        if is_key_frame:
            self._previous_key_frame = rows
        self._previous_frame = rows

        is_repeating = (
            self._repeated_key_frame_count >= MIN_REPEATED_KEY_FRAMES
            and time - self._last_activity_time > FROZEN_SECONDS
        )
        is_unchanged = time - self._last_change_time > UNCHANGED_TIMEOUT_SECONDS
        return (is_repeating or is_unchanged) and bool(self._find_edges(rows).any())

    def _has_activity(self, rows: np.ndarray, is_key_frame: bool, difference: float) -> bool:
        """Return whether a frame has motion or sensor noise that the encoder cannot explain."""
        follows_key_frame = self._previous_frame is self._previous_key_frame
        if is_key_frame and follows_key_frame:  # The stream is intra-only.
            return difference > 0
        if is_key_frame:
            return self._is_new_key_frame(rows)
        # The frame after a key frame differs because it refines that frame's coarse quantization.
        has_motion = difference >= MIN_MOTION_CONTRAST and not follows_key_frame
        return has_motion or self._changed_frame_count >= MIN_CHANGED_FRAMES

    def _get_max_difference(self, rows: np.ndarray, reference_rows: np.ndarray) -> float:
        if rows.shape != reference_rows.shape:
            return math.inf
        return cv2.norm(rows, reference_rows, cv2.NORM_INF, self._mask)

    def _is_new_key_frame(self, rows: np.ndarray) -> bool:
        if self._get_max_difference(rows, self._previous_key_frame) >= MIN_MOTION_CONTRAST:
            return True
        edges = self._find_edges(rows)
        changed_edges = edges & (rows != self._previous_key_frame)[:, 2:]
        min_changed_count = MIN_NOISY_EDGE_FRACTION * np.count_nonzero(edges)
        return bool(np.count_nonzero(changed_edges) >= min_changed_count)

    def _find_edges(self, rows: np.ndarray) -> np.ndarray:
        """Return an (H, W - 2) boolean mask of the horizontal contrast steps."""
        edges = cv2.absdiff(rows[:, 2:], rows[:, :-2]) >= MIN_EDGE_CONTRAST
        return edges if self._mask is None else edges & self._mask[:, 2:].view(bool)

    def _build_mask(self, shape: tuple[int, ...]) -> np.ndarray | None:
        if not self._ignored_polygons:
            return None
        mask = np.ones(shape, np.uint8)
        for polygon in self._ignored_polygons:
            cv2.fillPoly(mask, [(polygon * shape[::-1]).round().astype(np.int32)], (0,))
        return mask


class ObstructionDetector:
    """Classify a frame by the mean gray levels of tiles, in which sensor noise averages out."""

    def __init__(self) -> None:
        self._mean_detail = 0.0
        self._previous_time = -math.inf

    def find_fault(self, image: np.ndarray, time: float) -> str | None:
        """Return "black", "white" or "covered" for an (H, W, 3) BGR frame, or None."""
        sample_grid = [SAMPLES_PER_TILE_SIDE * count for count in TILE_GRID]
        samples = cv2.resize(image, sample_grid, interpolation=cv2.INTER_NEAREST)
        tiles = cv2.resize(samples, TILE_GRID, interpolation=cv2.INTER_AREA)
        gray = cv2.cvtColor(tiles, cv2.COLOR_BGR2GRAY).astype(np.float32)
        min_level, max_level = _get_quantiles(gray, 0.05, 0.95)
        (detail,) = _get_quantiles(abs(cv2.Laplacian(gray, -1)[1:-1, 1:-1]), 0.85)
        blue, _, red, _ = cv2.mean(tiles)

        level_range = max_level - min_level
        is_flat = level_range <= MAX_FLAT_RANGE
        is_smooth = level_range <= MAX_COVERED_RANGE and detail <= MAX_COVERED_DETAIL
        is_blue_sky = min_level >= MIN_SKY_LEVEL and blue - red >= MIN_SKY_BLUENESS
        has_lost_detail = detail < LOST_DETAIL_FRACTION * self._mean_detail
        elapsed_seconds = time - self._previous_time
        self._previous_time = time
        if min_level >= MIN_WHITE_LEVEL:
            return "white"
        if max_level <= MAX_BLACK_LEVEL and (is_flat or has_lost_detail):
            return "black"
        # Any one of the three alone also describes an overcast sky, dusk or a pan to the sky.
        indicator_count = is_flat + has_lost_detail + (max_level <= MAX_DIM_LEVEL)
        if is_smooth and not is_blue_sky and indicator_count >= 2:
            return "covered"
        weight = compute_ema_weight(elapsed_seconds, DETAIL_EMA_SECONDS)
        self._mean_detail += weight * (detail - self._mean_detail)
        return None


def _get_quantiles(values: np.ndarray, *fractions: float) -> list[float]:
    sorted_values = np.sort(values, axis=None)
    return [float(sorted_values[int(fraction * sorted_values.size)]) for fraction in fractions]
