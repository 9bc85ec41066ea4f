"""Images without objects, to train on with an annotated set or to count false positives on."""

import os
from collections.abc import Sequence
from pathlib import Path

from dtd_yolo.data.annotations import ImageAnnotation, ParsedAnnotations
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.names import IMAGE_TOKENS, get_media_stem
from dtd_yolo.data.orphans import is_declared_background
from dtd_yolo.data.split_files import is_split_list
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.structures.alarm_files import ALARM_FILE_SUFFIXES
from dtd_yolo.utils.errors import UserError

SUFFIX = ""
LABEL_SUFFIXES = (".txt", ".xml", ".json", ".yaml", ".csv", ".mat")
OTHER_LABEL_SUFFIXES = (".yml", ".ndjson", ".tfrecord", ".record", ".parquet", ".manifest")
PER_IMAGE_LABEL_SUFFIXES = {".txt", ".xml", ".json", ".csv"}
SNAPSHOT_REPAIR = "alarm snapshot with drawings on it, left out"


def matches_format(file_index: FileIndex) -> bool:
    # Labels in an unsupported format must not turn their objects into background.
    return bool(file_index.images) and not find_label_files(file_index)


def load_annotations(file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations:
    annotations = []
    for image in file_index.images:
        if _is_alarm_snapshot(image):
            log.add(SNAPSHOT_REPAIR, image)
        else:
            annotations.append(ImageAnnotation(image, []))
    if not annotations:
        raise UserError(
            f"{file_index.root} contains only snapshots, which have boxes drawn on them; give each"
            f" alarm's {ALARM_FILE_SUFFIXES['clean_frame']} file"
        )
    return ParsedAnnotations(annotations)


def is_documentation(path: Path) -> bool:
    return path.stem.casefold().startswith(("readme", "licen"))


def find_label_files(file_index: FileIndex) -> list[Path]:
    """Return the files that may contain labels, in a supported format or not."""
    return [
        path
        for path in file_index.get_files(*LABEL_SUFFIXES, *OTHER_LABEL_SUFFIXES)
        if not is_documentation(path)
        and not (path.suffix == ".txt" and is_split_list(path, file_index))
    ]


def add_background_images(
    annotations: Sequence[ImageAnnotation],
    file_index: FileIndex,
    label_suffix: str,
    log: ValidationLog,
) -> list[ImageAnnotation]:
    """Return `annotations` plus the images without a label file, except previews and masks."""
    if not annotations:
        raise UserError(
            f"found no labels in {file_index.root}: no {label_suffix} file matches an image or"
            " video frame"
        )
    labeled_paths = {annotation.media_path for annotation in annotations}
    labeled_directories = set(map(os.path.dirname, labeled_paths))
    other_label_files = {
        (file_index.get_matching_key(path), get_media_stem(path)): path
        for path in file_index.get_files(*(PER_IMAGE_LABEL_SUFFIXES - {label_suffix}))
    }
    backgrounds = []
    for image in file_index.images:
        if image in labeled_paths:
            continue
        if _is_alarm_snapshot(image):
            log.add(SNAPSHOT_REPAIR, image)
            continue
        is_declared = is_declared_background(image, file_index)
        parent_names = map(str.casefold, file_index.get_parent_names(image))
        is_in_image_directory = not IMAGE_TOKENS.isdisjoint(parent_names)
        key = (file_index.get_matching_key(image), get_media_stem(image))
        if key in other_label_files and other_label_files[key].stat().st_size:
            log.add("image with labels only in another format, left out", image)
        elif os.path.dirname(image) in labeled_directories or is_in_image_directory or is_declared:
            backgrounds.append(
                ImageAnnotation(image, [], is_annotated=is_declared, has_label_file=False)
            )
        else:
            log.add("image in a folder with no labels, left out", image)
    return [*annotations, *backgrounds]


def _is_alarm_snapshot(path: Path) -> bool:
    return path.name.endswith(ALARM_FILE_SUFFIXES["snapshot"])
