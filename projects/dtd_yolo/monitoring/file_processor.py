"""Process a video file."""

from collections.abc import Iterator
from pathlib import Path

from dtd_yolo.media.frames import Frame
from dtd_yolo.media.video import VideoReader
from dtd_yolo.monitoring.frame_analyzer import FrameDetections
from dtd_yolo.monitoring.rate_limiter import RateLimiter
from dtd_yolo.monitoring.source_processor import SourceProcessor
from dtd_yolo.utils.concurrency import map_in_threads
from dtd_yolo.utils.errors import UserError


class FileSourceProcessor(SourceProcessor):
    """Analyze a file's frames in order and without drops, so that its events are deterministic."""

    def _process_frames(self) -> None:
        self.status.state = "watching"
        read_errors: list[UserError] = []
        frames = self._read_frames(read_errors)
        for frame, detections in map_in_threads(self._analyze_frame, frames, threads=1):
            self._finish_frame(frame, self._alarm_manager.update(detections))
            if self._stop_event.is_set():
                break
        if read_errors:
            raise read_errors[0]

    def _read_frames(self, read_errors: list[UserError]) -> Iterator[Frame]:
        """Yield frames. Append an error to `read_errors`: raising would discard queued frames."""
        rate_limiter = RateLimiter(self._fps)
        try:
            for frame in VideoReader(Path(self.camera.location)):
                if rate_limiter.accept_frame(frame.time):
                    yield frame
        except UserError as error:
            read_errors.append(error)

    def _analyze_frame(self, frame: Frame) -> tuple[Frame, FrameDetections]:
        return frame, self._frame_analyzer(frame)

    def _format_recording_title(self, frame: Frame) -> str:
        return f"{Path(self.camera.name).stem}_frame{frame.index}"

    def _get_utc_time(self, source_time: float) -> None:
        return None
