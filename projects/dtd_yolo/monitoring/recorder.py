"""Save a snapshot, a clean frame and a short clip for each of one source's alarms."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from dtd_yolo.media.frames import Frame
from dtd_yolo.media.images import write_image
from dtd_yolo.media.video_writer import open_h264_writer
from dtd_yolo.monitoring.events import RecordingPaths, StartEvent
from dtd_yolo.monitoring.storage import RecordingStorage
from dtd_yolo.visualization.annotators import PALETTE, draw_annotations

PRE_ALARM_SECONDS = 3.0
POST_ALARM_SECONDS = 4.0
# These limits keep each camera's pre-alarm buffer small. The size is the longer side in pixels.
CLIP_FRAME_RATE = 10
MAX_CLIP_SIZE = 960
# The interval is 10% shorter than the clip's frame period, to tolerate timestamp jitter.
MIN_FRAME_INTERVAL_SECONDS = 0.9 / CLIP_FRAME_RATE
ALARM_COLOR = PALETTE[0]
TENTATIVE_COLOR = PALETTE[1]


@dataclass(eq=False)
class PendingClip:
    """Collect a clip's frames until `end_time`."""

    path: Path
    end_time: float
    frames: list[Frame]


class Recorder:
    """Buffer one source's recent frames, and save the files of its alarms.

    Args:
        class_caption: the caption of a box that has an alarm.
        blocking: whether to wait when the clip queue is full. Otherwise the clip is discarded.
    """

    def __init__(self, storage: RecordingStorage, class_caption: str, blocking: bool) -> None:
        self._storage = storage
        self._class_caption = class_caption
        self._blocking = blocking
        self._frame_buffer: deque[Frame] = deque()
        self._pending_clips: list[PendingClip] = []

    def add_frame(self, frame: Frame, boxes: np.ndarray, has_alarm: Sequence[bool]) -> None:
        """Buffer a frame with its (N, 4) track boxes. Those without an alarm are marked "?"."""
        if self._frame_buffer:
            interval_seconds = frame.time - self._frame_buffer[-1].time
            if interval_seconds < 0:  # The timestamps restarted.
                self.finish_all_clips()
            elif interval_seconds < MIN_FRAME_INTERVAL_SECONDS:
                return
        clip_frame = self._render_clip_frame(frame, boxes, has_alarm)
        self._frame_buffer.append(clip_frame)
        while frame.time - self._frame_buffer[0].time > PRE_ALARM_SECONDS:
            self._frame_buffer.popleft()
        for clip in list(self._pending_clips):
            clip.frames.append(clip_frame)
            if frame.time >= clip.end_time:
                self._finish_clip(clip, self._blocking)

    def start_recording(
        self, frame: Frame, events: Sequence[StartEvent], title: str
    ) -> RecordingPaths:
        """Save the images and start the clip for all of one frame's `start` events.

        Returns:
            The paths of the files, without those of images that could not be saved.
        """
        paths = self._storage.allocate_paths(title, events[0]["track"])
        paths["clip"] = self._start_or_reuse_clip(paths["clip"], frame.time)
        boxes = np.array([event["box"] for event in events])
        captions = [f"{self._class_caption} {event['score']:.2f}" for event in events]
        snapshot = draw_annotations(frame.image, boxes, captions, [ALARM_COLOR] * len(events))
        for key, image in (("snapshot", snapshot), ("clean_frame", frame.image)):
            if not self._storage.save_file(paths[key], partial(write_image, image=image)):
                del paths[key]
        relative_paths = {key: f"{path.parent.name}/{path.name}" for key, path in paths.items()}
        return cast(RecordingPaths, relative_paths)

    def finish_all_clips(self) -> None:
        """Queue every pending clip for writing, and clear the frame buffer."""
        for clip in list(self._pending_clips):
            self._finish_clip(clip, blocking=True)
        self._frame_buffer.clear()

    def _render_clip_frame(
        self, frame: Frame, boxes: np.ndarray, has_alarm: Sequence[bool]
    ) -> Frame:
        height, width = frame.image.shape[:2]
        scale = min(1, MAX_CLIP_SIZE / max(frame.image.shape))
        clip_size = (max(1, round(width * scale)), max(1, round(height * scale)))
        resized_image = cv2.resize(frame.image, clip_size)
        captions = [self._class_caption if is_alarm else "?" for is_alarm in has_alarm]
        colors = [ALARM_COLOR if is_alarm else TENTATIVE_COLOR for is_alarm in has_alarm]
        image = draw_annotations(resized_image, boxes * scale, captions, colors, frame.image)
        return replace(frame, image=image)

    def _start_or_reuse_clip(self, path: Path, time: float) -> Path:
        """Start a clip at `path`, unless one started recently. Return the path of the clip."""
        if self._pending_clips:
            latest_clip = self._pending_clips[-1]
            if latest_clip.end_time - time > POST_ALARM_SECONDS / 2:
                return latest_clip.path
        clip = PendingClip(path, time + POST_ALARM_SECONDS, list(self._frame_buffer))
        self._pending_clips.append(clip)
        return path

    def _finish_clip(self, clip: PendingClip, blocking: bool) -> None:
        self._pending_clips.remove(clip)
        self._storage.queue_clip(clip.path, partial(_write_clip, clip.frames), blocking)


def _write_clip(frames: list[Frame], path: Path) -> None:
    height, width = frames[-1].image.shape[:2]
    with open_h264_writer(
        path, width, height, Fraction(CLIP_FRAME_RATE), frames[-1].sample_aspect_ratio
    ) as write_frame:
        for frame in frames:
            write_frame(frame.image, frame.time - frames[0].time)
