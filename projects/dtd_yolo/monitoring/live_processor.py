"""Process a live source, and report when it has no usable image."""

import threading
import time
from datetime import UTC, datetime, timedelta

from dtd_yolo.inference.detector import Detector
from dtd_yolo.media.frames import Frame
from dtd_yolo.media.live.failures import RecordingEndedError, StreamError
from dtd_yolo.media.live.source import LiveSource
from dtd_yolo.monitoring.capture import CapturedFrame, StreamCapture
from dtd_yolo.monitoring.events import BlindEvent, EventCallback, RecoveredEvent
from dtd_yolo.monitoring.image_faults import FreezeDetector, ObstructionDetector
from dtd_yolo.monitoring.site_config import Camera, SiteConfig, parse_proxy
from dtd_yolo.monitoring.source_processor import SourceProcessor
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.log import logger

# A source becomes blind after this long without a usable image.
SIGNAL_TIMEOUT_SECONDS = 3.0
# This timeout applies instead until the first usable image.
CONNECTING_TIMEOUT_SECONDS = 15.0
POLL_INTERVAL_SECONDS = 0.1


class LiveSourceProcessor(SourceProcessor):
    """Analyze a live source's newest frame, and emit `blind` and `recovered` for each outage."""

    def __init__(
        self,
        camera: Camera,
        site: SiteConfig,
        detector: Detector,
        on_event: EventCallback,
        stop_event: threading.Event,
    ) -> None:
        super().__init__(camera, site, detector, on_event, stop_event)
        proxy = parse_proxy("proxy", camera.proxy)
        self._source = LiveSource(camera.location, self._fps, proxy, camera.ca_file)
        self._obstruction_detector = ObstructionDetector()
        self._blind_reasons: list[str] = []

    def _process_frames(self) -> None:
        self._start_capture()
        while not self._stop_event.is_set():
            message = self._capture.wait_for_frame(POLL_INTERVAL_SECONDS)
            if isinstance(message, CapturedFrame):
                self._process_captured_frame(message)
            elif isinstance(message, StreamError):
                self._report_signal_loss(str(message))
                if isinstance(message, RecordingEndedError):
                    if not message.is_complete:
                        raise UserError(f"{self.camera.name}: {message}")
                    break
            else:
                self._check_signal_timeout()
        if not self.status.frames:
            reason = self._blind_reasons[-1] if self._blind_reasons else "stopped while connecting"
            raise UserError(f"{self.camera.name}: no frame was analysed: {reason}")

    def _start_capture(self) -> None:
        self.status.state = "connecting"
        self._start_time = time.monotonic()
        self._last_usable_time = self._start_time
        freeze_detector = FreezeDetector(self.camera.get_ignored_polygons())
        self._capture = StreamCapture(self._source, self._fps, freeze_detector, self._stop_event)
        threading.Thread(target=self._capture.run, daemon=True).start()

    def _check_signal_timeout(self) -> None:
        is_connecting = self.status.state == "connecting"
        timeout = CONNECTING_TIMEOUT_SECONDS if is_connecting else SIGNAL_TIMEOUT_SECONDS
        if time.monotonic() - self._capture.last_video_time > timeout:
            self._report_signal_loss(f"no frame for {timeout:g} s", log_if_blind=False)

    def _process_captured_frame(self, captured: CapturedFrame) -> None:
        if captured.is_frozen:  # A drone in a frozen image must not raise alarms.
            self._report_signal_loss("the picture is frozen")
            return
        try:
            image = captured.to_bgr()
        except UserError as error:
            self._report_signal_loss(str(error))
            return
        frame = Frame(captured.index, captured.arrival_time - self._start_time, image)
        fault = self._obstruction_detector.find_fault(image, frame.time)
        unusable_seconds = captured.arrival_time - self._last_usable_time
        is_timed_out = unusable_seconds > SIGNAL_TIMEOUT_SECONDS
        if fault and is_timed_out and self.status.state != "blind":
            self._report_signal_loss(f"the picture is {fault}")
        # A featureless image is still analyzed, and a drone in it shows that the camera works.
        events = self._alarm_manager.update(self._frame_analyzer(frame))
        if not fault or self._alarm_manager.get_tentative_tracks():
            if self.status.state == "blind":
                self._report_recovery(frame, unusable_seconds)
            self.status.state = "watching"
            self._last_usable_time = captured.arrival_time
            self._blind_reasons.clear()
        elif is_timed_out:
            self._log_blind_reason(f"the picture is {fault}")
        self._finish_frame(frame, events)
        self.status.lags.append(time.monotonic() - captured.arrival_time)
        self.status.dropped = self._capture.dropped_count

    def _report_signal_loss(self, reason: str, log_if_blind: bool = True) -> None:
        """End the open alarms, and emit `blind` unless this outage already has that event."""
        was_blind = self.status.state == "blind"
        if self._alarm_manager.open_alarms or not was_blind:
            self._end_alarms("blind")
        if was_blind:
            if log_if_blind:
                self._log_blind_reason(reason)
            return
        self.status.state = "blind"
        self._blind_reasons = [reason]
        event: BlindEvent = {
            "event": "blind",
            "source": self.status.source,
            "frame": self._capture.received_count,
            "time": round(time.monotonic() - self._start_time, 6),
            "reason": reason,
        }
        self._emit_event(event)

    def _report_recovery(self, frame: Frame, blind_seconds: float) -> None:
        event: RecoveredEvent = {
            "event": "recovered",
            "source": self.status.source,
            "frame": frame.index,
            "time": round(frame.time, 6),
            "blind_seconds": round(blind_seconds, 2),
        }
        self._emit_event(event)

    def _log_blind_reason(self, reason: str) -> None:
        """Log `reason` once per outage."""
        if reason not in self._blind_reasons:
            self._blind_reasons.append(reason)
            logger.warning("%s is still blind: %s", self.camera.name, reason)

    def _format_recording_title(self, frame: Frame) -> str:
        name = self.camera.name.rpartition("://")[2]
        return f"{name}_{self._get_utc_time(frame.time):%Y%m%dT%H%M%SZ}"

    def _get_utc_time(self, source_time: float) -> datetime:
        """Subtract the frame's age from the current time, to follow system clock changes."""
        age_seconds = time.monotonic() - self._start_time - source_time
        return datetime.now(UTC) - timedelta(seconds=age_seconds)
