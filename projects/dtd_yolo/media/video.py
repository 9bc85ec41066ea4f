"""Read video files as upright BGR frames with their real timestamps."""

from collections.abc import Container, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from dtd_yolo.media.frames import Frame, FrameConverter
from dtd_yolo.media.images import check_size
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.log import logger

# A container's stated duration is often a few frames off.
DURATION_TOLERANCE_SECONDS = 0.5
# A timestamp that goes back by less than this is in decoding order. More is a discontinuity.
MAX_REORDER_SECONDS = 1.0
DEFAULT_FRAME_RATE = 25
# FFmpeg renders text files as video with these demuxers.
TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")


class IncompleteVideoError(UserError):
    """Report, after the last frame, that part of the file could not be used."""


class TruncatedVideoError(IncompleteVideoError):
    """Report that the file is damaged or ends early."""


def _to_fraction(rational: Any) -> Fraction:
    """Convert a PyAV rational or an integer."""
    return Fraction(rational.numerator, rational.denominator)


def _get_pixel_count(stream: Any) -> int:
    return stream.cctx.width * stream.cctx.height if stream.cctx else 0


def _list_video_streams(container: Any) -> list[Any]:
    """List the video streams, largest first. Cover art and stills count only if they are alone."""
    from av.stream import Disposition

    still_flags = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image
    streams = [stream for stream in container.streams.video if not stream.disposition & still_flags]
    # Matroska states no frame count, but it has a duration tag for each track.
    moving_streams = [
        stream
        for stream in streams
        if stream.frames != 1 and not stream.metadata.get("DURATION", "").startswith("00:00:00.0")
    ]
    return sorted(
        moving_streams or streams,
        key=lambda stream: (_get_pixel_count(stream), stream.disposition & Disposition.default),
        reverse=True,
    )


def select_video_stream(container: Any) -> Any | None:
    """Return the main video stream of a PyAV container, or None if it has none."""
    return next(iter(_list_video_streams(container)), None)


class VideoReader:
    """Iterate once over the frames of a file's main video stream.

    Args:
        frame_indices: the frames to convert and yield. None selects all.
        threads: decoder threads. 0 uses every core.

    Attributes:
        frame_rate: the stream's average rate, in frames per second.
        frame_count: the number of frames that the container states, or None.
        decoded_count: the number of frames decoded so far.
    """

    def __init__(
        self, path: Path, frame_indices: Container[int] | None = None, threads: int = 0
    ) -> None:
        import av

        self.path = path
        self.decoded_count = 0
        self._frame_indices = frame_indices
        self._is_damaged = False
        self._end_seconds = 0.0
        try:
            # A playlist saved under a video's name must not make FFmpeg fetch its entries.
            self._container = av.open(f"file:{path}", options={"protocol_whitelist": "file"})
        except av.FFmpegError as error:
            reason = error.strerror if isinstance(error, OSError) else "damaged, or not a video"
            raise UserError(f"{path}: {reason}") from None
        # PyAV turns this on. It generates wrong timestamps for B-frames in AVI and ASF.
        self._container.flags &= ~av.container.Flags.gen_pts.value
        self._stream: Any = select_video_stream(self._container)
        if not self._stream or not self._stream.cctx or self._container.format.name in TEXT_FORMATS:
            raise UserError(f"{path}: has no video stream that can be decoded")
        check_size(self._stream.cctx.width, self._stream.cctx.height, path)
        self._stream.cctx.thread_type = "AUTO"
        self._stream.cctx.thread_count = threads
        demuxer = self._container.format
        lacks_timestamps = bool(demuxer.flags & av.format.Flags.no_timestamps.value)
        self._is_raw = lacks_timestamps or demuxer.name.endswith("_pipe")
        # The average rate of a raw stream is FFmpeg's default, not a measurement.
        rate = (not self._is_raw and self._stream.average_rate) or self._stream.guessed_rate
        self.frame_rate = _to_fraction(rate or DEFAULT_FRAME_RATE)
        self.frame_count = self._stream.frames or None

    def __iter__(self) -> Iterator[Frame]:
        converter = FrameConverter()
        aspect_ratio = _to_fraction(self._stream.sample_aspect_ratio or 1)
        with self._container:
            for time, frame in self._assign_times(self._decode_frames()):
                if self._frame_indices is None or self.decoded_count in self._frame_indices:
                    try:
                        image = converter(frame)
                    except UserError as error:
                        raise UserError(f"{self.path}: {error}") from None
                    upright_ratio = 1 / aspect_ratio if converter.is_transposed else aspect_ratio
                    yield Frame(self.decoded_count, time, image, upright_ratio)
                self.decoded_count += 1
            self._check_completeness()

    def _assign_times(self, frames: Iterator[Any]) -> Iterator[tuple[float, Any]]:
        """Pair each frame with its time. A frame without a timestamp follows the previous one."""
        time_base = _to_fraction(self._stream.time_base)
        origin = None
        time = Fraction(0)
        next_time = Fraction(0)
        for frame in frames:
            previous_time = time
            time = next_time
            if frame.best_effort_timestamp is not None:
                timestamp = frame.best_effort_timestamp * time_base
                if origin is None:
                    origin = timestamp - time
                time = timestamp - origin
            if 0 < previous_time - time < MAX_REORDER_SECONDS:
                time = previous_time
            next_time = time + 1 / self.frame_rate
            yield float(time), frame

    def _decode_frames(self) -> Iterator[Any]:
        """Decode past damaged packets, and record where the last packet of any stream ends."""
        import av

        start_seconds = (self._container.start_time or 0) / av.time_base
        try:
            for packet in self._container.demux():
                timestamp = packet.dts if packet.pts is None else packet.pts
                if timestamp is not None:
                    end_seconds = float((timestamp + (packet.duration or 0)) * packet.time_base)
                    self._end_seconds = max(self._end_seconds, end_seconds - min(start_seconds, 0))
                if packet.stream is self._stream:
                    self._is_damaged |= packet.is_corrupt
                    try:
                        yield from packet.decode()
                    except av.FFmpegError:
                        self._is_damaged = True
        except av.FFmpegError:
            self._is_damaged = True

    def _check_completeness(self) -> None:
        missing_seconds = (self._container.duration or 0) / 1e6 - self._end_seconds
        is_short = self._end_seconds and missing_seconds > DURATION_TOLERANCE_SECONDS
        if self._is_damaged or is_short or not self.decoded_count:
            raise TruncatedVideoError(
                f"{self.path}: truncated or damaged; {self.decoded_count} frames could be read"
            )
        if self._is_raw and self.decoded_count > 1 and not self._stream.cctx.framerate:
            raise IncompleteVideoError(
                f"{self.path}: the raw stream states no frame rate, so its times assume"
                f" {float(self.frame_rate):g} frames/s; remux it to MP4 at its real rate"
            )
        for stream in _list_video_streams(self._container)[1:]:
            message = f"{self.path}: read video stream {self._stream.index}, not {stream.index}"
            if _get_pixel_count(stream) == _get_pixel_count(self._stream):
                raise IncompleteVideoError(
                    f"{message} of the same size; extract it to a separate file"
                )
            logger.warning("%s, which is smaller", message)
