"""Evaluation of tracked alarms on annotated videos, with per-frame thresholding as a baseline."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypedDict

from dtd_yolo.data.clips import Clip, load_clips
from dtd_yolo.data.digests import TrainedImages
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.structures import find_class_index
from dtd_yolo.evaluation.alarm_metrics import (
    AlarmMetrics,
    AlarmStart,
    VideoDetections,
    aggregate_clip_metrics,
    compute_clip_metrics,
)
from dtd_yolo.inference.detector import Detector
from dtd_yolo.media.video import TruncatedVideoError, VideoReader
from dtd_yolo.monitoring.alarms import ALARM_TIMEOUT_SECONDS, DRONE_NAMES, AlarmManager
from dtd_yolo.monitoring.frame_analyzer import FrameAnalyzer
from dtd_yolo.utils.progress import console, map_with_progress

# Splitting needs only a subset of each video's frames in the frame cache.
DEFAULT_FRAME_STEP = 10
CURVE_SENSITIVITIES = [step / 10 for step in range(11)]
CURVE_THRESHOLDS = [step / 20 for step in range(19, 4, -1)]


class AlarmReport(TypedDict):
    """The output of `dtd alarms --json`."""

    split: str
    sensitivity: float
    alarms: AlarmMetrics
    per_frame: AlarmMetrics
    trained_on_images: int
    trained_on_checked: bool


# For "alarms" and "per_frame", the metrics at each sensitivity or score threshold.
AlarmCurves = dict[str, dict[float, AlarmMetrics]]


class AlarmEvaluation:
    """One pass of `detector` over the videos of `split`, on which any setting can be scored.

    Args:
        data_options: the fields of `DataOptions`.
        alarm_on: the class that raises alarms; by default, the model's drone class.
    """

    def __init__(
        self,
        detector: Detector,
        data_roots: Sequence[str],
        data_options: Mapping[str, Any],
        split: str,
        alarm_on: str | None = None,
    ) -> None:
        self._detector = detector
        self._split = split
        self._alarm_on = alarm_on
        alarm_manager = AlarmManager(detector.metadata, alarm_on=alarm_on)
        self._model_class_id = alarm_manager.target_class_id
        option_values: dict[str, Any] = {"frame_step": DEFAULT_FRAME_STEP, **data_options}
        classes, clips = load_clips(data_roots, DataOptions(**option_values), split)
        trained_images = TrainedImages.from_metadata(detector.metadata.trained_with)
        clips, self._trained_on_fields = _exclude_trained_clips(clips, trained_images, split)
        self._data_class_id = _find_data_class(classes, alarm_manager.label)
        self._videos = list(map_with_progress(self._detect_clip, clips, "Detecting"))

    def build_report(self, sensitivity: float, score_thr: float) -> AlarmReport:
        return {
            "split": self._split,
            "sensitivity": sensitivity,
            "alarms": self.compute_tracked_metrics(sensitivity),
            "per_frame": self.compute_per_frame_metrics(score_thr),
            "trained_on_images": self._trained_on_fields["trained_on_images"],
            "trained_on_checked": self._trained_on_fields["trained_on_checked"],
        }

    def compute_curves(self) -> AlarmCurves:
        return {
            "alarms": {
                sensitivity: self.compute_tracked_metrics(sensitivity)
                for sensitivity in CURVE_SENSITIVITIES
            },
            "per_frame": {
                score_thr: self.compute_per_frame_metrics(score_thr)
                for score_thr in CURVE_THRESHOLDS
            },
        }

    def compute_tracked_metrics(self, sensitivity: float) -> AlarmMetrics:
        """Score the alarms that `dtd watch` raises at `sensitivity`."""

        def find_starts(video: VideoDetections) -> list[AlarmStart]:
            alarm_manager = AlarmManager(self._detector.metadata, sensitivity, self._alarm_on)
            return [
                AlarmStart(event["frame"], event["time"], event["box"])
                for detections in video.frames
                for event in alarm_manager.update(detections)
                if event["event"] == "start"
            ]

        return self._compute_metrics(find_starts)

    def compute_per_frame_metrics(self, score_thr: float) -> AlarmMetrics:
        """Score every detection from `score_thr` as an alarm, merging those close in time."""

        def find_starts(video: VideoDetections) -> list[AlarmStart]:
            return [
                AlarmStart(detections.frame_index, detections.time, box)
                for detections in video.frames
                for box in detections.boxes[detections.scores[:, self._model_class_id] >= score_thr]
            ]

        return self._compute_metrics(find_starts, merge_seconds=ALARM_TIMEOUT_SECONDS)

    def _compute_metrics(
        self,
        find_starts: Callable[[VideoDetections], list[AlarmStart]],
        merge_seconds: float | None = None,
    ) -> AlarmMetrics:
        by_clip = [
            compute_clip_metrics(video, find_starts(video), self._data_class_id, merge_seconds)
            for video in self._videos
        ]
        total_seconds = sum(video.annotated_seconds for video in self._videos)
        return aggregate_clip_metrics(by_clip, total_seconds)

    def _detect_clip(self, clip: Clip) -> VideoDetections:
        analyzer = FrameAnalyzer(self._detector)
        frames = []
        with suppress(TruncatedVideoError):  # `load_clips` has already reported the truncation.
            for frame in VideoReader(clip.path, threads=1):
                frames.append(analyzer(frame))
        return VideoDetections(clip, frames)


def _exclude_trained_clips(
    clips: list[Clip], trained_images: TrainedImages, split: str
) -> tuple[list[Clip], dict[str, Any]]:
    """Return the clips to score, and the report fields about training images."""
    samples = [sample for clip in clips for sample in clip.frames.values()]
    # A video is scored as a whole, so one training frame excludes all of it.
    trained_images = trained_images.expand_to_videos(samples)
    samples, report_fields = trained_images.select_samples(samples, split)
    selected_paths = {sample.clip for sample in samples}
    return [clip for clip in clips if clip.path in selected_paths], report_fields


def _find_data_class(data_classes: Sequence[str], class_name: str) -> int:
    """Return the index of `class_name` or of a synonym, or -1 if the data has neither."""
    synonyms = DRONE_NAMES if class_name.casefold() in DRONE_NAMES else ()
    class_id = find_class_index(data_classes, (class_name, *synonyms))
    if class_id is None:
        console.print(
            f"The data has no class {class_name!r}, so every alarm is false; see --rename"
        )
        return -1
    return class_id
