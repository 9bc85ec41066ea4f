"""A disk cache of decoded video frames, stored as JPEG files."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2

from dtd_yolo.data.frame_quota import FrameQuota
from dtd_yolo.media.video import TruncatedVideoError, VideoReader
from dtd_yolo.utils.fileio import get_cache_directory, get_cache_path, write_atomically
from dtd_yolo.utils.progress import map_with_progress

# High quality and no chroma subsampling, because objects are a few pixels wide.
JPEG_PARAMETERS = (
    cv2.IMWRITE_JPEG_QUALITY,
    97,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)
# Increment when the same video would decode to other pixels.
CACHE_VERSION = 2


class CachedVideo(NamedTuple):
    """A video's frame count, and the file of each requested frame that it has, by index."""

    frame_count: int
    frame_files: dict[int, Path]


def cache_frames(frame_indices: Mapping[Path, Collection[int]]) -> dict[Path, CachedVideo]:
    """Decode those of each video's `frame_indices` that are not cached yet."""
    if not frame_indices:
        return {}
    directories = {
        video: get_cache_path("frames", video).with_suffix(f".v{CACHE_VERSION}")
        for video in frame_indices
    }
    files_by_video = {
        video: {index: directories[video] / f"{index:07d}.jpg" for index in indices}
        for video, indices in frame_indices.items()
    }
    quota = FrameQuota(get_cache_directory() / "frames")
    quota.lease_files(path for files in files_by_video.values() for path in files.values())

    def cache_video(video: Path) -> CachedVideo:
        files = files_by_video[video]
        frame_count = _decode_missing_frames(video, files, directories[video], quota.reserve_bytes)
        existing_files = {index: path for index, path in files.items() if index < frame_count}
        return CachedVideo(frame_count, existing_files)

    videos = list(frame_indices)
    return dict(zip(videos, map_with_progress(cache_video, videos, "Decoding videos"), strict=True))


def _decode_missing_frames(
    video: Path, files: dict[int, Path], directory: Path, reserve_bytes: Callable[[int], None]
) -> int:
    """Write the frames in `files` that are not cached yet, and return the video's frame count."""
    count_file = directory / "count"
    missing_indices = {index for index, path in files.items() if not path.exists()}
    if files and count_file.exists():
        frame_count = int(count_file.read_text())
        if all(index >= frame_count for index in missing_indices):
            return frame_count

    reader = VideoReader(video, frame_indices=missing_indices, threads=1)
    try:
        for frame in reader:
            jpeg_bytes = cv2.imencode(".jpg", frame.image, JPEG_PARAMETERS)[1].tobytes()
            reserve_bytes(len(jpeg_bytes))
            write_atomically(files[frame.index], jpeg_bytes, durable=False)
    except TruncatedVideoError:
        pass  # The caller compares the frame count with the label count.
    if files:
        write_atomically(count_file, str(reader.decoded_count))
    return reader.decoded_count
