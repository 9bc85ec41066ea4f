"""The splits that a data set defines by directory names or by split lists such as `train.txt`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from dtd_yolo.data.annotations import ImageAnnotation
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.names import (
    StemIndex,
    get_media_stem,
    normalize_name,
    normalize_path,
    parse_split_name,
)
from dtd_yolo.data.parsing import read_lines
from dtd_yolo.data.validation_log import UNLABELED_REPAIR, ValidationLog
from dtd_yolo.media.discovery import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from dtd_yolo.utils.errors import UserError

_MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
_LISTED_SUFFIXES = _MEDIA_SUFFIXES | {".xml", ".txt"}
# Pascal VOC's image sets for tasks other than detection.
_OTHER_TASK_DIRECTORIES = ("Layout", "Segmentation", "Action")


def apply_given_splits(
    annotations: list[ImageAnnotation],
    file_index: FileIndex,
    default_split: str | None,
    log: ValidationLog,
) -> list[ImageAnnotation]:
    """Set splits from directory names, or from split lists if the directories name at most one."""
    if any(annotation.split for annotation in annotations):
        return annotations
    directory_splits = [
        file_index.get_split(annotation.media_path) or annotation.label_file_split
        for annotation in annotations
    ]
    if len(set(directory_splits) - {None}) < 2 and (split_lists := find_split_lists(file_index)):
        listed_annotations = apply_split_lists(annotations, split_lists, log)
        if any(annotation.split for annotation in listed_annotations):
            return listed_annotations
    for annotation, split in zip(annotations, directory_splits, strict=True):
        annotation.split = split or default_split
    return annotations


def drop_unlabeled_splits(
    annotations: list[ImageAnnotation], log: ValidationLog
) -> list[ImageAnnotation]:
    """Drop a split in which no image is annotated, if another split has objects.

    Benchmarks withhold their test labels, so such images must not be scored as background.
    """
    if not any(annotation.objects for annotation in annotations):
        return annotations
    annotated_splits = {annotation.split for annotation in annotations if annotation.is_annotated}
    remaining_annotations = []
    for annotation in annotations:
        if annotation.split is None or annotation.split in annotated_splits:
            remaining_annotations.append(annotation)
        else:
            log.add(UNLABELED_REPAIR, annotation.media_path)
    return remaining_annotations


def is_split_list(path: Path, file_index: FileIndex) -> bool:
    """Return whether the name is like `val2017.txt`. `val_00012.txt` is always a label file."""
    stem_without_year = re.sub(r"20\d\d$", "", path.stem)
    if any(map(str.isdecimal, stem_without_year)) or file_index.has_media(path, _MEDIA_SUFFIXES):
        return False
    return parse_split_name(path.stem) is not None


def find_split_lists(file_index: FileIndex) -> dict[str, list[Path]]:
    """Return the list files of each split. `trainval` is included only if there is no `train`."""
    split_lists = defaultdict(list)
    for path in file_index.get_files(".txt"):
        if not is_split_list(path, file_index) or path.parent.name in _OTHER_TASK_DIRECTORIES:
            continue
        split = str(parse_split_name(path.stem))
        if split == "train" and "val" in path.stem.lower():
            split = "trainval"
        split_lists[split].append(path)
    trainval_lists = split_lists.pop("trainval", None)
    if trainval_lists and "train" not in split_lists:
        split_lists["trainval"] = trainval_lists
    return split_lists


def apply_split_lists(
    annotations: list[ImageAnnotation], split_lists: dict[str, list[Path]], log: ValidationLog
) -> list[ImageAnnotation]:
    """Copy each annotation into every split whose lists name its image or clip.

    An annotation that no list names is returned unchanged.
    """
    path_index = _PathTailIndex(dict.fromkeys(map(_get_listed_path, annotations)))
    splits_by_path: dict[Path, set[str]] = defaultdict(set)
    for split, list_files in split_lists.items():
        for list_file in list_files:
            for location, line in read_lines(list_file):
                for path in _resolve_list_line(line, location, path_index, log):
                    splits_by_path[path].add(split)

    assigned_annotations = []
    for annotation in annotations:
        splits = splits_by_path.get(_get_listed_path(annotation))
        if not splits:
            assigned_annotations.append(annotation)
            continue
        for split in sorted(splits - {"trainval"}) or ["train"]:
            assigned_annotations.append(replace(annotation, split=split))
    return assigned_annotations


def _get_listed_path(annotation: ImageAnnotation) -> Path:
    return annotation.group_path or annotation.clip or annotation.media_path


def _normalize_parts(path: Path) -> tuple[str, ...]:
    """Return the normalized components of `path`, without a media or label file suffix."""
    has_known_suffix = path.suffix.lower() in _LISTED_SUFFIXES
    stem = get_media_stem(path) if has_known_suffix else normalize_name(path.name)
    return (*(normalize_name(unquote(part)) for part in path.parts[:-1]), stem)


class _PathTailIndex:
    """An index of paths by every sequence of their trailing components."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths_by_tail: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for path in paths:
            parts = _normalize_parts(path)
            for start in range(len(parts)):
                self._paths_by_tail[parts[start:]].append(path)
        self._stem_index = StemIndex({tail[-1] for tail in self._paths_by_tail})

    def find_paths(self, text: str) -> list[Path]:
        """Return the paths that have the longest tail in common with the path in `text`."""
        *directories, stem = _normalize_parts(Path(normalize_path(text)))
        parts = (*directories, self._stem_index.resolve_stem(stem))
        for start in range(len(parts)):
            if paths := self._paths_by_tail.get(parts[start:]):
                return paths
        return []


def _resolve_list_line(
    line: str, location: str, path_index: _PathTailIndex, log: ValidationLog
) -> list[Path]:
    # Some lists have the label file's path, or a flag, after the image's path.
    paths = path_index.find_paths(line) or path_index.find_paths(line.split()[0])
    if len({path.parent for path in paths}) > 1:
        raise UserError(f"{location}: could mean either {paths[0]} or {paths[-1]}")
    if not paths:
        log.add("name in a split list with no image or video", f"{location}: {line[:80]}")
    return paths
