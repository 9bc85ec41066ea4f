"""Run a detector over files, overlapping inference with decoding."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, groupby, islice
from typing import NotRequired, TypedDict

from dtd_yolo.inference.detector import Detector
from dtd_yolo.inference.sources import MediaFile
from dtd_yolo.media.frames import Frame
from dtd_yolo.media.images import count_image_frames, iter_image_frames
from dtd_yolo.media.video import VideoReader
from dtd_yolo.structures.detections import DetectionRecord, Detections
from dtd_yolo.utils.concurrency import map_in_threads
from dtd_yolo.utils.errors import UserError


class FrameRecord(TypedDict):
    """Describe one frame in JSON output. `truncated` is present only if it is true."""

    source: str
    frame: int
    time: float
    width: int
    height: int
    detections: list[DetectionRecord]
    truncated: NotRequired[bool]


@dataclass(frozen=True)
class FrameResult:
    """Hold one frame and its detections.

    Attributes:
        frame_rate: the frame rate that a video's container states, or None for an image file.
        frame_count: the number of frames in the file, or None if the file does not state it.
    """

    source: MediaFile
    frame: Frame
    detections: Detections
    frame_rate: Fraction | None
    frame_count: int | None

    @property
    def is_single_image(self) -> bool:
        return self.frame_rate is None and self.frame_count == 1

    def to_record(self) -> FrameRecord:
        height, width = self.frame.image.shape[:2]
        record: FrameRecord = {
            "source": str(self.source.path),
            "frame": self.frame.index,
            "time": round(self.frame.time, 6),
            "width": width,
            "height": height,
            "detections": self.detections.to_records(),
        }
        if self.detections.truncated:
            record["truncated"] = True
        return record


ResultOrError = FrameResult | UserError


def detect_in_sources(detector: Detector, sources: Iterable[MediaFile]) -> Iterator[ResultOrError]:
    """Yield a result for every frame, in order, and an error for every file that fails."""

    def start_image_detection(source: MediaFile) -> Iterator[ResultOrError]:
        """Process the first page in a worker thread. Further pages are processed on demand."""
        results = _detect_in_image(detector, source)
        return chain(list(islice(results, 1)), results)

    for is_image, group in groupby(sources, lambda source: source.is_image):
        if is_image:
            yield from chain.from_iterable(map_in_threads(start_image_detection, group))
        else:
            for source in group:
                yield from _detect_in_video(detector, source)


def _detect_in_frame(detector: Detector, source: MediaFile, frame: Frame) -> Detections:
    try:
        return detector(frame.image)
    except UserError as error:
        raise UserError(f"{source.path}: {error}") from None


def _detect_in_image(detector: Detector, source: MediaFile) -> Iterator[ResultOrError]:
    try:
        frame_count = count_image_frames(source.path)
        for frame in iter_image_frames(source.path):
            detections = _detect_in_frame(detector, source, frame)
            yield FrameResult(source, frame, detections, None, frame_count)
    except UserError as error:
        yield error


def _detect_in_video(detector: Detector, source: MediaFile) -> Iterator[ResultOrError]:
    def read_frames() -> Iterator[Frame | UserError]:
        """Yield a read error after the frames, because raising would discard queued frames."""
        try:
            yield from reader
        except UserError as error:
            yield error

    def process_frame(frame: Frame | UserError) -> ResultOrError:
        if isinstance(frame, UserError):
            return frame
        detections = _detect_in_frame(detector, source, frame)
        return FrameResult(source, frame, detections, reader.frame_rate, reader.frame_count)

    try:
        reader = VideoReader(source.path)
        yield from map_in_threads(process_frame, read_frames(), threads=1)
    except UserError as error:
        yield error
