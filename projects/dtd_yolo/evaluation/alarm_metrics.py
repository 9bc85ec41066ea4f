"""Metrics of alarms against the ground truth of annotated videos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.stats import chi2

from dtd_yolo.data.clips import Clip
from dtd_yolo.monitoring.frame_analyzer import FrameDetections
from dtd_yolo.structures.bbox import contains_points, get_box_centers, get_box_sizes
from dtd_yolo.utils.errors import UserError

PROMPT_ALARM_SECONDS = 2.0
# An alarm needs only an approximate position, so ground-truth boxes are expanded on every side.
# The margin, in multiples of the box size, is a constant for a tight box, plus an amount for
# each frame between the alarm and the nearest annotated frame.
TIGHT_BOX_MARGIN = 0.5
MARGIN_PER_FRAME = 0.5


class AlarmStart(NamedTuple):
    frame_index: int
    time: float
    box: Sequence[float]


class ClipMetrics(TypedDict):
    clip: str
    has_drone: bool
    seconds_to_alarm: float | None
    false_alarms: int
    track_breaks: int


class AlarmMetrics(TypedDict):
    clips: int
    minutes: float
    drone_clips: int
    caught: int
    caught_within_2s: int
    median_seconds_to_alarm: float | None
    false_alarms: int
    clips_with_false_alarms: int
    false_alarms_per_hour: float
    false_alarms_per_hour_interval: list[float]
    track_breaks: int
    by_clip: list[ClipMetrics]


@dataclass(frozen=True)
class VideoDetections:
    """The detections of every frame of a clip, on which any alarm setting can be scored."""

    clip: Clip
    frames: list[FrameDetections]

    @cached_property
    def annotated_seconds(self) -> float:
        frame_intervals = np.diff([detections.time for detections in self.frames]).clip(0)
        if not len(frame_intervals):
            return 0.0
        annotated_count = sum(
            self.clip.find_nearest_sample(detections.frame_index) is not None
            for detections in self.frames
        )
        return annotated_count * float(frame_intervals.mean())


def compute_clip_metrics(
    video: VideoDetections,
    starts: Sequence[AlarmStart],
    class_id: int,
    merge_seconds: float | None = None,
) -> ClipMetrics:
    """Score the alarm `starts` of one video.

    Args:
        class_id: the target class in the data, or -1 if the data does not have it.
        merge_seconds: starts at most this far apart count as one alarm.
    """
    true_times = []
    false_times = []
    for start in starts:
        is_true_positive = _match_alarm(start, video.clip, class_id)
        if is_true_positive:
            true_times.append(start.time)
        elif is_true_positive is not None:
            false_times.append(start.time)
    if merge_seconds is not None:
        true_times = _merge_times(true_times, merge_seconds)
        false_times = _merge_times(false_times, merge_seconds)

    target_counts = []
    target_times = []
    for detections in video.frames:
        sample = video.clip.frames.get(detections.frame_index)
        if sample and (target_count := int((sample.class_ids == class_id).sum())):
            target_counts.append(target_count)
            target_times.append(detections.time)
    appearance_time = target_times[0] if target_times else 0
    return {
        "clip": video.clip.path.name,
        "has_drone": bool(target_counts),
        "seconds_to_alarm": round(true_times[0] - appearance_time, 3) if true_times else None,
        "false_alarms": len(false_times),
        "track_breaks": max(0, len(true_times) - max(target_counts, default=0)),
    }


def aggregate_clip_metrics(by_clip: list[ClipMetrics], total_seconds: float) -> AlarmMetrics:
    if not total_seconds:
        raise UserError("the annotated videos are too short to score: their duration is 0 s")
    hours = total_seconds / 3600
    delays = [row["seconds_to_alarm"] for row in by_clip if row["seconds_to_alarm"] is not None]
    false_alarm_count = sum(row["false_alarms"] for row in by_clip)
    return {
        "clips": len(by_clip),
        "minutes": round(60 * hours, 2),
        "drone_clips": sum(row["has_drone"] for row in by_clip),
        "caught": len(delays),
        "caught_within_2s": sum(delay <= PROMPT_ALARM_SECONDS for delay in delays),
        "median_seconds_to_alarm": round(float(np.median(delays)), 3) if delays else None,
        "false_alarms": false_alarm_count,
        "clips_with_false_alarms": sum(row["false_alarms"] > 0 for row in by_clip),
        "false_alarms_per_hour": round(false_alarm_count / hours, 1),
        "false_alarms_per_hour_interval": [
            round(bound / hours, 1) for bound in _compute_poisson_interval(false_alarm_count)
        ],
        "track_breaks": sum(row["track_breaks"] for row in by_clip),
        "by_clip": by_clip,
    }


def _match_alarm(start: AlarmStart, clip: Clip, class_id: int) -> bool | None:
    """Return whether `start` is a true positive, or None if it is ignored or not annotated."""
    nearest = clip.find_nearest_sample(start.frame_index)
    if nearest is None:
        return None
    sample, frame_distance = nearest
    center = get_box_centers(np.array([start.box]))
    gt_boxes = sample.boxes[sample.class_ids == class_id]
    base_margin = 0 if sample.loose else TIGHT_BOX_MARGIN
    margins = get_box_sizes(gt_boxes) * (base_margin + MARGIN_PER_FRAME * frame_distance)
    expanded_boxes = np.hstack([gt_boxes[:, :2] - margins, gt_boxes[:, 2:] + margins])
    if contains_points(expanded_boxes, center).any():
        return True
    return None if contains_points(sample.ignored_boxes, center).any() else False


def _merge_times(times: Sequence[float], max_gap_seconds: float) -> list[float]:
    """Return the first time of each run whose consecutive gaps are at most `max_gap_seconds`."""
    first_times = []
    previous_time = -math.inf
    for time in times:
        if time - previous_time > max_gap_seconds:
            first_times.append(time)
        previous_time = time
    return first_times


def _compute_poisson_interval(count: int) -> tuple[float, float]:
    """Return Garwood's exact 95% confidence interval for a Poisson count."""
    lower_bound = chi2.ppf(0.025, 2 * count) / 2 if count else 0
    upper_bound = chi2.ppf(0.975, 2 * count + 2) / 2
    return float(lower_bound), float(upper_bound)
