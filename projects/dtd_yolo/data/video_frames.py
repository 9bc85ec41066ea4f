"""Matching of per-frame label files, such as `flight_0001.xml`, to their video."""

import re
from collections.abc import Iterable
from pathlib import Path

from dtd_yolo.data.annotations import ImageAnnotation
from dtd_yolo.data.file_index import FileIndex, group_paths
from dtd_yolo.data.names import get_media_stem, normalize_name
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.errors import UserError

_FRAME_NAME_PATTERN = re.compile(r"(.*?)[-_ ]*(?:frame[-_]?)?(\d{1,9})")
CVAT_FRAME_NAME_PATTERN = re.compile(r"frame_(\d{6})")


class VideoFinder:
    """Lookup of the video that a label file describes."""

    def __init__(self, file_index: FileIndex) -> None:
        self._file_index = file_index
        self._videos_by_stem = group_paths(file_index.videos, get_media_stem)

    def find_video(self, stems: Iterable[str], label_file: Path) -> Path | None:
        """Return the video with the first of `stems` that any video has."""
        candidates = next(filter(None, map(self._videos_by_stem.get, stems)), [])
        if len(candidates) > 1:
            ancestor_videos = [
                video for video in candidates if label_file.is_relative_to(video.parent)
            ]
            candidates = ancestor_videos or candidates
        if len(candidates) > 1:
            split = self._file_index.get_split(label_file)
            in_split = [video for video in candidates if self._file_index.get_split(video) == split]
            candidates = in_split or candidates
        if len(candidates) > 1:
            raise UserError(f"{label_file}: could label either {candidates[0]} or {candidates[-1]}")
        return candidates[0] if candidates else None

    def find_frame(self, label_file: Path) -> tuple[Path, int] | None:
        """Return the video and the frame number that the path of `label_file` names."""
        videos = self._file_index.videos
        match = _FRAME_NAME_PATTERN.fullmatch(get_media_stem(label_file)) if videos else None
        if not match:
            return None
        video_stem, frame_number = match.groups()
        if video_stem:
            stems = [video_stem]
        else:
            stems = [normalize_name(parent.name) for parent in label_file.parents[:2]]
        if CVAT_FRAME_NAME_PATTERN.fullmatch(match[0]) and len(videos) == 1:
            stems.append(get_media_stem(videos[0]))
        video = self.find_video(stems, label_file)
        return (video, int(frame_number)) if video else None


def match_frame_files(
    file_index: FileIndex, label_files: Iterable[Path], log: ValidationLog
) -> dict[Path, ImageAnnotation]:
    """Return an annotation without objects for each label file that names a frame of a video."""
    finder = VideoFinder(file_index)
    frames = {path: frame for path in label_files if (frame := finder.find_frame(path))}
    is_zero_based = any(
        frame_number == 0 or CVAT_FRAME_NAME_PATTERN.fullmatch(label_file.stem)
        for label_file, (_, frame_number) in frames.items()
    )
    first_number = 0 if is_zero_based else 1
    # All frames of a video take the split of its last label file.
    split_by_video = {video: file_index.get_split(path) for path, (video, _) in frames.items()}
    for video in split_by_video:
        log.add(f"video with per-frame label files, numbered from {first_number}", video)
    return {
        label_file: ImageAnnotation(
            video,
            [],
            clip=video,
            frame=frame_number - first_number,
            label_file_split=split_by_video[video],
        )
        for label_file, (video, frame_number) in frames.items()
    }
