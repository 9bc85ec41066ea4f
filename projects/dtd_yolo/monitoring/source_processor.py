"""Define the processing that video files and live sources have in common."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from dtd_yolo.inference.detector import Detector
from dtd_yolo.media.frames import Frame
from dtd_yolo.monitoring.alarms import AlarmManager
from dtd_yolo.monitoring.events import AlarmEvent, EndReason, Event, EventCallback, format_utc
from dtd_yolo.monitoring.frame_analyzer import FrameAnalyzer
from dtd_yolo.monitoring.recorder import Recorder
from dtd_yolo.monitoring.site_config import Camera, SiteConfig
from dtd_yolo.monitoring.source_status import SourceStatus
from dtd_yolo.monitoring.storage import RecordingStorage
from dtd_yolo.utils.log import logger
from dtd_yolo.visualization.annotators import format_class_name


class SourceProcessor(ABC):
    """Convert one source's frames to events and recordings. Subclasses supply the frames.

    Args:
        on_event: called with each event, on the thread that calls `run`.
        stop_event: ends `run` when it is set.
    """

    def __init__(
        self,
        camera: Camera,
        site: SiteConfig,
        detector: Detector,
        on_event: EventCallback,
        stop_event: threading.Event,
    ) -> None:
        self.camera = camera
        self.status = SourceStatus(str(camera.name))
        self._on_event = on_event
        self._stop_event = stop_event
        self._fps = camera.fps or site.fps
        self._frame_analyzer = FrameAnalyzer(
            detector, camera.get_ignored_polygons(), self._warn_of_truncation
        )
        sensitivity = site.sensitivity if camera.sensitivity is None else camera.sensitivity
        self._alarm_manager = AlarmManager(
            detector.metadata, sensitivity, site.alarm_on, self.status.source
        )
        self._recorder: Recorder | None = None
        self._has_warned_of_truncation = False

    def run(self, storage: RecordingStorage | None) -> None:
        """Process the source until it ends or is stopped, then end its alarms and clips."""
        if storage:
            caption = format_class_name(
                self._alarm_manager.label, self._alarm_manager.target_class_id
            )
            self._recorder = Recorder(storage, caption, blocking=not self.camera.is_live)
        try:
            self._process_frames()
            self.status.state = "done"
        except BaseException:
            self.status.state = "failed"
            raise
        finally:
            self._end_alarms("stopped" if self._stop_event.is_set() else "finished")

    @abstractmethod
    def _process_frames(self) -> None:
        """Analyze frames, and pass each to `_finish_frame`, until the end or `_stop_event`."""

    @abstractmethod
    def _format_recording_title(self, frame: Frame) -> str:
        """Return the file name prefix for the alarms that start at `frame`."""

    @abstractmethod
    def _get_utc_time(self, source_time: float) -> datetime | None:
        """Convert a frame's time to UTC, or return None if the source has no wall-clock time."""

    def _finish_frame(self, frame: Frame, events: Sequence[AlarmEvent]) -> None:
        """Record an analyzed frame, emit its events, and update the status."""
        if self._recorder:
            self._record_frame(self._recorder, frame, events)
        for event in events:
            self._emit_event(event)
        self.status.frames += 1
        self.status.open_alarms = len(self._alarm_manager.open_alarms)
        self.status.finished_at.append(time.monotonic())

    def _record_frame(self, recorder: Recorder, frame: Frame, events: Sequence[AlarmEvent]) -> None:
        """Pass `frame` to `recorder`, and add the recording paths to its `start` events."""
        tracks = self._alarm_manager.get_tentative_tracks()
        alarmed_tracks = self._alarm_manager.get_alarmed_tracks()
        has_alarm = [track in alarmed_tracks for track in tracks]
        recorder.add_frame(frame, np.array([track.box for track in tracks]), has_alarm)
        start_events = [event for event in events if event["event"] == "start"]
        if start_events:
            title = self._format_recording_title(frame)
            paths = recorder.start_recording(frame, start_events, title)
            for event in start_events:
                event.update(paths)

    def _end_alarms(self, reason: EndReason) -> None:
        for event in self._alarm_manager.end_all_alarms(reason):
            self._emit_event(event)
        self.status.open_alarms = 0
        if self._recorder:
            self._recorder.finish_all_clips()

    def _emit_event(self, event: Event) -> None:
        if utc_time := self._get_utc_time(event["time"]):
            event["utc"] = format_utc(utc_time)
        self._on_event(event)

    def _warn_of_truncation(self) -> None:
        if not self._has_warned_of_truncation:
            self._has_warned_of_truncation = True
            logger.warning(
                "%s: a frame has more objects than the model's limit; the rest are not tracked",
                self.camera.name,
            )
