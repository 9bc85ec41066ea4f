"""Accumulate each track's scores, and raise one alarm for each drone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from dtd_yolo.data.structures import find_class_index
from dtd_yolo.monitoring.events import AlarmEvent, AlarmFields, EndEvent, EndReason, StartEvent
from dtd_yolo.monitoring.frame_analyzer import FrameDetections
from dtd_yolo.monitoring.smoothing import ScoreEMA
from dtd_yolo.monitoring.tracker import Track, Tracker
from dtd_yolo.structures.model_metadata import ModelMetadata
from dtd_yolo.utils.errors import UserError

DRONE_NAMES = ("drone", "drones", "uav", "uas", "quadcopter")
DEFAULT_SENSITIVITY = 0.5
MIN_HIT_COUNT = 3
# The alarm thresholds at sensitivities 0, 0.5 and 1, as offsets to the logit of the model's
# `score_thr`. The stationary threshold is close to the moving one at the default sensitivity, so
# that a hovering drone raises an alarm, and decreases more slowly above it.
MOVING_LOGIT_OFFSETS = (1.1, 0.6, -1.0)
STATIONARY_LOGIT_OFFSETS = (1.2, 0.7, -0.3)
# A higher `score_thr` would give an alarm threshold above the scores of clearly visible drones.
MAX_BASE_THRESHOLD = 0.65
# A track is stationary while its `displacement`, in box sizes, is below this.
MIN_MOVING_DISPLACEMENT = 0.5
# An alarm ends when no track has confirmed it for this long.
ALARM_TIMEOUT_SECONDS = 3.0
# A new track continues an alarm if it is within a radius of the alarm's last position. The radius
# grows at this speed (frame diagonals per second) up to this limit (frame diagonals).
REACQUISITION_SPEED = 0.5
MAX_REACQUISITION_RADIUS = 0.2


def _resolve_target_class(classes: Sequence[str], alarm_on: str | None) -> int:
    index = find_class_index(classes, [alarm_on] if alarm_on else DRONE_NAMES)
    if index is not None:
        return index
    if len(classes) == 1 and not alarm_on:
        return 0
    raise UserError(
        f"the model has no class {alarm_on or DRONE_NAMES[0]!r};"
        f" set --alarm-on to one of {', '.join(classes)}"
    )


def _compute_alarm_threshold(
    score_thr: float, sensitivity: float, logit_offsets: Sequence[float]
) -> float:
    base_threshold = min(score_thr, MAX_BASE_THRESHOLD)
    logit_offset = np.interp(sensitivity, (0, DEFAULT_SENSITIVITY, 1), logit_offsets)
    odds = math.exp(logit_offset) * base_threshold / (1 - base_threshold)
    return odds / (1 + odds)


@dataclass
class Alarm:
    """Hold the state of an alarm between its `start` and `end` events."""

    number: int
    track: Track
    last_confirmed_time: float
    peak_score: float

    def is_expired(self, time: float) -> bool:
        return time - self.last_confirmed_time > ALARM_TIMEOUT_SECONDS


class AlarmManager:
    """Convert one source's detections, frame by frame, to `start` and `end` events.

    Args:
        alarm_on: the class that raises alarms. The default is the drone class, or the only class.
        source_name: the `source` of the events.

    Attributes:
        target: the index of the class that raises alarms.
        label: the name of that class.
        open_alarms: the alarms that have started and not ended.
    """

    def __init__(
        self,
        metadata: ModelMetadata,
        sensitivity: float = DEFAULT_SENSITIVITY,
        alarm_on: str | None = None,
        source_name: str = "",
    ) -> None:
        self.target_class_id = _resolve_target_class(metadata.classes, alarm_on)
        self.label = metadata.classes[self.target_class_id]
        self.open_alarms: list[Alarm] = []
        self._class_count = len(metadata.classes)
        self._source_name = source_name
        self._moving_threshold = _compute_alarm_threshold(
            metadata.score_thr, sensitivity, MOVING_LOGIT_OFFSETS
        )
        self._stationary_threshold = _compute_alarm_threshold(
            metadata.score_thr, sensitivity, STATIONARY_LOGIT_OFFSETS
        )
        # A track at this threshold is tentative. It keeps an alarm open, but does not start one.
        self._tentative_threshold = self._moving_threshold / 2
        self._tracker = Tracker()
        self._score_emas: dict[Track, ScoreEMA] = {}
        self._alarm_numbers = count(1)
        self._last_detections: FrameDetections | None = None

    def update(self, detections: FrameDetections) -> list[AlarmEvent]:
        """Process the next frame's detections, and return the events that they cause."""
        events: list[AlarmEvent] = []
        events += self._end_alarms_on_discontinuity(detections)
        self._update_tracks(detections)
        self._refresh_open_alarms(detections.time)
        events += self._start_new_alarms(detections)
        events += self._end_expired_alarms(detections)
        return events

    def end_all_alarms(self, reason: EndReason) -> list[EndEvent]:
        """End every alarm at the last frame, and delete every track."""
        if self._last_detections is None:
            return []
        events = [
            self._build_end_event(alarm, self._last_detections, reason)
            for alarm in self.open_alarms
        ]
        self.open_alarms = []
        self._last_detections = None
        self._tracker.tracks.clear()
        return events

    def get_tentative_tracks(self) -> list[Track]:
        """Return the last frame's tracks that score at least half the moving threshold."""
        return [
            track
            for track in self._tracker.tracks
            if self._exceeds_threshold(track, self._tentative_threshold)
        ]

    def get_alarmed_tracks(self) -> set[Track]:
        return {alarm.track for alarm in self.open_alarms}

    def _end_alarms_on_discontinuity(self, detections: FrameDetections) -> list[EndEvent]:
        previous = self._last_detections
        if previous and previous.size != detections.size:
            return self.end_all_alarms("resized")
        if previous and previous.time > detections.time:
            return self.end_all_alarms("restarted")
        return []

    def _update_tracks(self, detections: FrameDetections) -> None:
        previous = self._last_detections
        elapsed_seconds = detections.time - previous.time if previous else 0.0
        self._last_detections = detections
        self._tracker.update(detections)
        self._score_emas = {
            track: self._score_emas.get(track) or ScoreEMA(self._class_count)
            for track in self._tracker.tracks
        }
        for track, score_ema in self._score_emas.items():
            is_detected = track.last_seen_time == detections.time
            score_ema.update(track.scores if is_detected else 0.0, elapsed_seconds)

    def _refresh_open_alarms(self, time: float) -> None:
        for alarm in self.open_alarms:
            if self._exceeds_threshold(alarm.track, self._tentative_threshold):
                alarm.last_confirmed_time = time
                alarm.peak_score = max(alarm.peak_score, self._get_smoothed_score(alarm.track))

    def _start_new_alarms(self, detections: FrameDetections) -> list[StartEvent]:
        alarmed_tracks = self.get_alarmed_tracks()
        confirmed_tracks = [
            track
            for track in self._tracker.tracks
            if track not in alarmed_tracks and self._is_confirmed(track)
        ]
        events: list[StartEvent] = []
        for track in sorted(confirmed_tracks, key=self._get_smoothed_score, reverse=True):
            alarm = self._find_nearby_alarm(track, detections)
            if alarm is None:
                score = float(track.scores[self.target_class_id])
                alarm = Alarm(next(self._alarm_numbers), track, detections.time, score)
                self.open_alarms.append(alarm)
                events.append({"event": "start", **self._build_alarm_fields(alarm, detections)})
            elif alarm.last_confirmed_time < detections.time:
                # The alarm's previous track is lost, so this one continues the alarm.
                alarm.track = track
                alarm.last_confirmed_time = detections.time
        return events

    def _end_expired_alarms(self, detections: FrameDetections) -> list[EndEvent]:
        time = detections.time
        expired_alarms = [alarm for alarm in self.open_alarms if alarm.is_expired(time)]
        self.open_alarms = [alarm for alarm in self.open_alarms if not alarm.is_expired(time)]
        return [self._build_end_event(alarm, detections, "lost") for alarm in expired_alarms]

    def _get_smoothed_score(self, track: Track) -> float:
        return float(self._score_emas[track].short_term[self.target_class_id])

    def _exceeds_threshold(self, track: Track, threshold: float) -> bool:
        """Return whether `track` is in the last frame, as the target class, at `threshold`."""
        return (
            self._last_detections is not None
            and track.last_seen_time == self._last_detections.time
            and self._get_smoothed_score(track) >= threshold
            and self._score_emas[track].long_term.argmax() == self.target_class_id
        )

    def _is_confirmed(self, track: Track) -> bool:
        is_moving = track.displacement >= MIN_MOVING_DISPLACEMENT
        threshold = self._moving_threshold if is_moving else self._stationary_threshold
        return track.hit_count >= MIN_HIT_COUNT and self._exceeds_threshold(track, threshold)

    def _find_nearby_alarm(self, track: Track, detections: FrameDetections) -> Alarm | None:
        """Return the nearest open alarm whose reacquisition radius contains `track`."""
        if not self.open_alarms:
            return None
        offsets = np.array([alarm.track.center for alarm in self.open_alarms]) - track.center
        distances = np.hypot(*offsets.T)
        confirmed_times = np.array([alarm.last_confirmed_time for alarm in self.open_alarms])
        lost_seconds = detections.time - confirmed_times
        relative_radii = np.minimum(lost_seconds * REACQUISITION_SPEED, MAX_REACQUISITION_RADIUS)
        box_sizes = [alarm.track.box_size for alarm in self.open_alarms]
        is_nearby = distances <= relative_radii * detections.diagonal + box_sizes
        if not is_nearby.any():
            return None
        return self.open_alarms[np.where(is_nearby, distances, np.inf).argmin()]

    def _build_end_event(
        self, alarm: Alarm, detections: FrameDetections, reason: EndReason
    ) -> EndEvent:
        return {"event": "end", **self._build_alarm_fields(alarm, detections), "reason": reason}

    def _build_alarm_fields(self, alarm: Alarm, detections: FrameDetections) -> AlarmFields:
        return {
            "source": self._source_name,
            "frame": detections.frame_index,
            "time": round(detections.time, 6),
            "track": alarm.number,
            "label": self.label,
            "box": [round(coordinate, 2) for coordinate in alarm.track.box.tolist()],
            "score": round(alarm.peak_score, 5),
        }
