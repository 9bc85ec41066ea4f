"""Drone-vs-Bird: one text file per video.

Each line has the frame index, the object count, then `left top w h class` for each object.
"""

import re
from pathlib import Path

from dtd_yolo.data.annotations import ImageAnnotation, ObjectAnnotation, ParsedAnnotations
from dtd_yolo.data.fields import parse_non_negative_int, parse_xywh_object
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.file_matching import match_video_files
from dtd_yolo.data.orphans import log_unused_media
from dtd_yolo.data.parsing import read_lines
from dtd_yolo.data.split_files import is_split_list
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.media.discovery import VIDEO_SUFFIXES
from dtd_yolo.utils.errors import UserError

SUFFIX = ".txt"
OBJECT_PATTERN = re.compile(rb"(?m)^\d+[ \t]+[1-9]\d*[ \t]+[-\d]")


def matches_format(file_index: FileIndex) -> bool:
    return any(file_index.has_media(path, VIDEO_SUFFIXES) for path in file_index.get_files(SUFFIX))


def load_annotations(file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations:
    label_files = [
        path for path in file_index.get_files(SUFFIX) if not is_split_list(path, file_index)
    ]
    annotations = []
    for label_file, video in match_video_files(file_index, label_files, OBJECT_PATTERN, log):
        split = file_index.get_split(label_file)
        annotations += [
            ImageAnnotation(video, objects, clip=video, frame=frame_index, label_file_split=split)
            for frame_index, objects in read_label_file(label_file)
        ]
    log_unused_media(file_index.images, annotations, log)
    return ParsedAnnotations(annotations)


def read_label_file(label_file: Path) -> list[tuple[int, list[ObjectAnnotation]]]:
    """Return the frame index and the objects of each line."""
    frames = []
    for location, line in read_lines(label_file):
        frame_text, *fields = line.split()
        count_text = fields[0] if fields else ""
        object_count = parse_non_negative_int(count_text, "object count", location)
        objects = _parse_objects(fields[1:], object_count, location)
        frames.append((parse_non_negative_int(frame_text, "frame", location), objects))
    return frames


def _parse_objects(fields: list[str], object_count: int, location: str) -> list[ObjectAnnotation]:
    # The challenge's early files have no class column.
    has_class_column = len(fields) != 4 * object_count
    column_count = 5 if has_class_column else 4
    if len(fields) != column_count * object_count:
        raise UserError(
            f"{location}: {object_count} objects need {5 * object_count} values, not {len(fields)}"
        )
    objects = []
    for start in range(0, len(fields), column_count):
        class_name = fields[start + 4] if has_class_column else "drone"
        objects.append(parse_xywh_object(class_name, fields[start : start + 4], location))
    return objects
