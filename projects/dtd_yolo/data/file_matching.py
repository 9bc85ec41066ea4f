"""Matching of label files to images and videos by file name. An ambiguous match is an error."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from dtd_yolo.data.annotations import ImageAnnotation
from dtd_yolo.data.file_index import FileIndex, group_paths
from dtd_yolo.data.names import LABEL_TOKENS, get_media_stem
from dtd_yolo.data.orphans import check_orphans
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.data.video_frames import match_frame_files
from dtd_yolo.media.discovery import IMAGE_SUFFIXES
from dtd_yolo.utils.errors import UserError


def match_video_files(
    file_index: FileIndex,
    label_files: Iterable[Path],
    object_pattern: re.Pattern[bytes],
    log: ValidationLog,
) -> list[tuple[Path, Path]]:
    """Return (label file, video) pairs. `object_pattern` matches a file that has an object."""
    pairs, orphans = _match_by_stem(file_index, label_files, file_index.videos)
    check_orphans(file_index, orphans, pairs, file_index.videos, object_pattern, log)
    return pairs


def match_image_files(
    file_index: FileIndex,
    label_files: Iterable[Path],
    object_pattern: re.Pattern[bytes],
    log: ValidationLog,
) -> list[tuple[Path, ImageAnnotation]]:
    """Pair each label file with an annotation, still without objects, of its image or video frame.

    `object_pattern` matches the content of a label file that has an object.
    """
    pairs, orphans = _match_by_stem(file_index, label_files, file_index.images)
    # Extracted images may have been sampled at another rate, so their numbers are not frames.
    image_label_directories = {label_file.parent for label_file, _ in pairs}
    frame_label_files = [
        label_file
        for label_file in orphans
        if label_file.parent not in image_label_directories
        and not file_index.has_media(label_file, IMAGE_SUFFIXES)
    ]
    frame_annotations = match_frame_files(file_index, frame_label_files, log)
    orphans = [label_file for label_file in orphans if label_file not in frame_annotations]
    check_orphans(file_index, orphans, pairs, file_index.images, object_pattern, log)
    image_annotations = [
        (label_file, ImageAnnotation(image, [], label_file_split=file_index.get_split(label_file)))
        for label_file, image in pairs
    ]
    return image_annotations + list(frame_annotations.items())


def check_single_directory(candidates: list[Path], label_file: Path) -> None:
    """Raise a `UserError` if the `candidates` for `label_file` are in different directories."""
    if len({path.parent for path in candidates}) > 1:
        raise UserError(f"{label_file}: could label either {candidates[0]} or {candidates[-1]}")


def _match_by_stem(
    file_index: FileIndex, label_files: Iterable[Path], media_paths: list[Path]
) -> tuple[list[tuple[Path, Path]], list[Path]]:
    """Return (label file, image or video) pairs, and the label files without a match.

    The corresponding directory is searched first. Only a media directory without such matches
    takes label files from elsewhere, so that backups and saved predictions are not mixed in.
    """
    media_by_key = group_paths(
        media_paths, lambda path: (file_index.get_matching_key(path), get_media_stem(path))
    )
    direct_matches = {}
    for label_file in label_files:
        key = (file_index.get_matching_key(label_file), file_index.resolve_stem(label_file))
        direct_matches[label_file] = _filter_candidates(media_by_key.get(key, []), label_file)
    matched_directories = {
        os.path.dirname(path) for paths in direct_matches.values() for path in paths
    }
    unmatched_by_stem = group_paths(
        (path for path in media_paths if os.path.dirname(path) not in matched_directories),
        get_media_stem,
    )

    label_file_by_media: dict[Path, Path] = {}
    orphans = []
    for label_file, matches in direct_matches.items():
        if not matches:
            candidates = unmatched_by_stem.get(file_index.resolve_stem(label_file), [])
            if split := file_index.get_split(label_file):
                candidates = file_index.filter_by_split(candidates, split)
            matches = _filter_candidates(candidates, label_file)
            check_single_directory(matches, label_file)
        if not matches:
            orphans.append(label_file)
        for path in matches:
            first_file = label_file_by_media.setdefault(path, label_file)
            if first_file != label_file and first_file.read_bytes() != label_file.read_bytes():
                raise UserError(
                    f"{path} has two label files, {first_file} and {label_file}; keep one"
                )
    return [(label_file, path) for path, label_file in label_file_by_media.items()], orphans


def _filter_candidates(candidates: list[Path], label_file: Path) -> list[Path]:
    """Prefer `a.jpg` for `a.jpg.txt`, and prefer an image to a mask in a label directory."""
    if len(candidates) < 2:
        return candidates
    candidates = [path for path in candidates if path.name == label_file.stem] or candidates
    non_masks = [path for path in candidates if path.parent.name.casefold() not in LABEL_TOKENS]
    return non_masks or candidates
