"""YOLO: one text file per image or video frame, with normalized rows of `class cx cy w h`."""

import re
from dataclasses import replace
from pathlib import Path

from dtd_yolo.data.annotations import ObjectAnnotation, ParsedAnnotations
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.file_matching import match_image_files
from dtd_yolo.data.formats.background import add_background_images, is_documentation
from dtd_yolo.data.formats.yolo_config import YoloDatasetConfig, read_dataset_configs
from dtd_yolo.data.formats.yolo_names import CLASS_LIST_NAMES, read_class_names
from dtd_yolo.data.formats.yolo_rows import RowReader
from dtd_yolo.data.split_files import is_split_list
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.data.video_frames import VideoFinder
from dtd_yolo.media.discovery import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from dtd_yolo.utils.errors import UserError

SUFFIX = ".txt"
OBJECT_PATTERN = re.compile(rb"\d(?:[ \t,;]+[-+.\deE]+){4}")


def matches_format(file_index: FileIndex) -> bool:
    text_files = file_index.get_files(SUFFIX)
    if any(file_index.has_media(path, IMAGE_SUFFIXES) for path in text_files):
        return True
    # A YAML file beside labels of another format is taken to be stale.
    if file_index.get_files(".xml", ".json", ".mat"):
        return False
    has_per_video_files = any(file_index.has_media(path, VIDEO_SUFFIXES) for path in text_files)
    if not has_per_video_files and any(map(VideoFinder(file_index).find_frame, text_files)):
        return True
    # A YAML file may refer to images outside the directory.
    return bool(read_dataset_configs(file_index))


def load_annotations(file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations:
    config = YoloDatasetConfig(file_index, log)
    file_index = config.index_data_directory()
    label_files = [
        path for path in file_index.get_files(SUFFIX) if _is_label_file(path, file_index)
    ]
    pairs = match_image_files(file_index, label_files, OBJECT_PATTERN, log)
    reader = RowReader(has_keypoints="kpt_shape" in config.content, log=log)
    for label_file, annotation in pairs:
        annotation.is_normalized = True
        annotation.objects = reader.read_file(label_file)
    reader.check_extra_columns()

    annotations = [annotation for _, annotation in pairs]
    class_ids = {int(obj.class_name) for annotation in annotations for obj in annotation.objects}
    label_directories = {label_file.parent for label_file, _ in pairs}
    class_names = read_class_names(config, class_ids, label_directories, log)
    class_count = config.class_count if class_names is None else len(class_names)
    for annotation in annotations:
        annotation.objects = [
            _resolve_class_name(obj, class_names, class_count) for obj in annotation.objects
        ]
    annotations = add_background_images(annotations, file_index, SUFFIX, log)
    if class_names is None:
        class_names = list(map(str, sorted(class_ids)))
        if class_names:
            cause = "no names in the YAML file" if config.file else "no data.yaml or classes.txt"
            log.add(f"{cause}, so classes are named by number", file_index.root)
    return ParsedAnnotations(config.apply_splits(annotations), list(filter(None, class_names)))


def _is_label_file(path: Path, file_index: FileIndex) -> bool:
    if file_index.has_media(path, IMAGE_SUFFIXES):
        return True
    is_class_list = path.name.casefold() in CLASS_LIST_NAMES
    return not (is_class_list or is_split_list(path, file_index) or is_documentation(path))


def _resolve_class_name(
    obj: ObjectAnnotation, class_names: list[str] | None, class_count: int | None
) -> ObjectAnnotation:
    """Replace the class id in `obj.class_name` by its name, if `class_names` are declared."""
    class_id = int(obj.class_name)
    if class_count is not None and class_id >= class_count:
        raise UserError(
            f"{obj.location}: class id {class_id}, but only {class_count} classes are declared"
        )
    return obj if class_names is None else replace(obj, class_name=class_names[class_id])
