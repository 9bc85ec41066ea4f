"""The first stage of loading: parsing the label files, without opening any image."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dtd_yolo.data.annotations import ImageAnnotation, ParsedAnnotations
from dtd_yolo.data.class_mapping import ClassMapping
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.formats import FORMATS, select_format
from dtd_yolo.data.formats.background import find_label_files
from dtd_yolo.data.history import to_directory_list
from dtd_yolo.data.names import parse_split_name
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.orphans import log_unused_media
from dtd_yolo.data.split_files import apply_given_splits, drop_unlabeled_splits
from dtd_yolo.data.summary import format_no_boxes_message
from dtd_yolo.data.validation import merge_duplicate_annotations
from dtd_yolo.data.validation_log import NO_BOX_REPAIR, ORPHAN_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError


@dataclass(frozen=True)
class ParsedDataset:
    """The content of all label files. `directories` and `formats` have the same order."""

    directories: list[ParsedAnnotations]
    formats: dict[str, str]
    classes: ClassMapping
    validation_log: ValidationLog


def parse_dataset(roots: str | Path | Sequence[str | Path], options: DataOptions) -> ParsedDataset:
    """Parse the label files of each of `roots`, which are directories or YOLO YAML files."""
    if not roots:
        raise UserError("no data: give --data DIR, or set data_root in the config")
    config_file_by_root = dict(map(_resolve_root, to_directory_list(roots)))
    loose_roots = {root for root, _ in map(_resolve_root, options.loose)}
    if unknown_roots := loose_roots - config_file_by_root.keys():
        raise UserError(
            f"{min(unknown_roots)} is marked as loose, but is not one of the data directories"
        )

    log = ValidationLog()
    directories = []
    formats = {}
    is_only_root = len(config_file_by_root) == 1
    for root, config_file in config_file_by_root.items():
        file_index = FileIndex(root, config_file)
        if config_file:
            format_name = "yolo"
        else:
            format_name = select_format(file_index, options.format, is_forced=is_only_root)
        # `--data set/train --data set/valid` also specifies the splits.
        default_split = None if is_only_root else parse_split_name(root.name)
        parsed = _parse_directory(file_index, format_name, default_split, log)
        if root in loose_roots:
            for annotation in parsed.annotations:
                annotation.is_loose = True
        directories.append(parsed)
        formats[str(root)] = format_name
    classes = ClassMapping(directories, options.rename, options.ignore, log)
    return ParsedDataset(directories, formats, classes, log)


def _resolve_root(root: str | Path) -> tuple[Path, Path | None]:
    """Return the absolute directory of `root`, and `root` itself if it is a YAML file."""
    path = Path(os.path.abspath(Path(root).expanduser()))
    if path.is_file() and path.suffix in (".yaml", ".yml"):
        return path.parent, path
    if not path.is_dir():
        raise UserError(f"{root}: {'not a directory' if path.exists() else 'no such directory'}")
    return path, None


def _parse_directory(
    file_index: FileIndex, format_name: str, default_split: str | None, log: ValidationLog
) -> ParsedAnnotations:
    reader = FORMATS[format_name]
    previous_dropped_count = _count_dropped_labels(log)
    parsed = reader.load_annotations(file_index, log)
    annotations = apply_given_splits(parsed.annotations, file_index, default_split, log)
    annotations = merge_duplicate_annotations(annotations)
    _log_unused_files(file_index, reader.SUFFIX, annotations, log)
    annotations = drop_unlabeled_splits(annotations, log)

    background_images = [
        annotation.media_path for annotation in annotations if not annotation.has_label_file
    ]
    for image in dict.fromkeys(background_images):
        log.add("image with no labels, kept as background", image)
    if not any(annotation.objects for annotation in annotations):
        # A set whose labels were all dropped must not be mistaken for a background set.
        if not annotations or _count_dropped_labels(log) > previous_dropped_count:
            formats = {str(file_index.root): format_name}
            raise UserError(format_no_boxes_message(formats, len(annotations), log))
        for annotation in annotations:
            annotation.split = annotation.split or "train"
    return ParsedAnnotations(annotations, parsed.classes)


def _count_dropped_labels(log: ValidationLog) -> int:
    return len(log.get(NO_BOX_REPAIR, ())) + len(log.get(ORPHAN_REPAIR, ()))


def _log_unused_files(
    file_index: FileIndex, label_suffix: str, annotations: list[ImageAnnotation], log: ValidationLog
) -> None:
    log_unused_media(file_index.videos, annotations, log)
    used_suffixes = {label_suffix, ".yaml", ".yml"} if label_suffix == ".txt" else {label_suffix}
    for label_file in find_label_files(file_index):
        if label_file.suffix.lower() not in used_suffixes:
            log.add("file of another label format, not used", label_file)
