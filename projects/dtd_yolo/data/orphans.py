"""Checks for label files without media (orphans), and for media without a label file."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from dtd_yolo.data.annotations import ImageAnnotation
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.names import BACKGROUND_TOKENS, get_media_stem
from dtd_yolo.data.parsing import read_bytes
from dtd_yolo.data.validation_log import ORPHAN_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError

_UNLABELED_DIRECTORY_KEY = object()


def is_declared_background(path: Path, file_index: FileIndex) -> bool:
    """Return whether `path` is below a directory named like `backgrounds` or `negatives`."""
    return not BACKGROUND_TOKENS.isdisjoint(map(str.casefold, file_index.get_parent_names(path)))


def log_unused_media(
    media_paths: Iterable[Path], annotations: Iterable[ImageAnnotation], log: ValidationLog
) -> None:
    used_paths = {annotation.media_path for annotation in annotations}
    for path in sorted(set(media_paths) - used_paths):
        log.add("image or video that no label file describes, left out", path)


def check_orphans(
    file_index: FileIndex,
    orphans: Sequence[Path],
    pairs: Sequence[tuple[Path, Path]],
    media_paths: Sequence[Path],
    object_pattern: re.Pattern[bytes],
    log: ValidationLog,
) -> None:
    """Log `orphans`, and raise a `UserError` if one with objects could belong to unlabeled media.

    Otherwise a renamed image would become background. `pairs` are the (label file, media) matches.
    """
    if not orphans:
        return
    labeled_paths = {path for _, path in pairs}
    labeled_stems = set(map(get_media_stem, labeled_paths))
    media_keys_by_label_directory = defaultdict(set)
    for label_file, path in pairs:
        media_keys_by_label_directory[label_file.parent].add(file_index.get_matching_key(path))
    examples = _find_unlabeled_examples(file_index, media_paths, labeled_paths)

    for orphan in orphans:
        log.add(ORPHAN_REPAIR, orphan)
        stem = file_index.resolve_stem(orphan)
        keys: list[Hashable] = [file_index.get_matching_key(orphan)]
        if orphan.parent in media_keys_by_label_directory:
            keys.extend(media_keys_by_label_directory[orphan.parent])
            if file_index.get_split(orphan):
                keys.append(stem)
        elif stem not in labeled_stems:  # Otherwise it is a backup or a saved prediction.
            keys.append(_UNLABELED_DIRECTORY_KEY)
        example = next((examples[key] for key in keys if key in examples), None)
        if example and object_pattern.search(read_bytes(orphan)):
            raise UserError(
                f"{orphan} matches no image or video, and {example} has no label file. Rename them"
                " to match; or, if they are unrelated, remove the label files that match nothing"
            )


def _find_unlabeled_examples(
    file_index: FileIndex, media_paths: Sequence[Path], labeled_paths: set[Path]
) -> dict[Hashable, Path]:
    """Return one unlabeled file per matching key, and one per stem of the files in a split.

    `_UNLABELED_DIRECTORY_KEY` maps to a file from a directory that has no labeled file at all.
    """
    labeled_keys = set(map(file_index.get_matching_key, labeled_paths))
    examples: dict[Hashable, Path] = {}
    for path in media_paths:
        if path in labeled_paths or is_declared_background(path, file_index):
            continue
        matching_key = file_index.get_matching_key(path)
        examples.setdefault(matching_key, path)
        if file_index.get_split(path):
            examples.setdefault(get_media_stem(path), path)
        if matching_key not in labeled_keys:
            examples.setdefault(_UNLABELED_DIRECTORY_KEY, path)
    return examples
