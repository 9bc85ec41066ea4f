"""Anti-UAV: one JSON file with `exist` and `gt_rect` lists per video or numbered image sequence."""

import re
from pathlib import Path
from typing import Any

from dtd_yolo.data.annotations import ImageAnnotation, ObjectAnnotation, ParsedAnnotations
from dtd_yolo.data.fields import parse_non_negative_int, parse_xywh_object
from dtd_yolo.data.file_index import FileIndex, group_paths
from dtd_yolo.data.names import get_media_stem
from dtd_yolo.data.orphans import log_unused_media
from dtd_yolo.data.parsing import read_json, wrap_parse_errors
from dtd_yolo.data.validation_log import FRAME_COUNT_REPAIR, ORPHAN_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError

SUFFIX = ".json"
# Recordings with these names in one directory show the same flight.
MODALITY_NAMES = ("ir", "rgb", "infrared", "visible")


def matches_format(file_index: FileIndex) -> bool:
    return file_index.contains_marker(SUFFIX, b'"gt_rect"')


def load_annotations(file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations:
    videos_by_directory = group_paths(file_index.videos, lambda path: path.parent)
    images_by_directory = group_paths(file_index.images, lambda path: path.parent)
    annotations = []
    for label_file in file_index.get_files(SUFFIX):
        content = read_json(label_file)
        if not isinstance(content, dict) or not {"gt_rect", "exist"} & content.keys():
            log.add("JSON file that holds no Anti-UAV boxes, not used", label_file)
            continue
        frames = parse_frames(content, label_file, log)
        directory = label_file.parent
        stem = label_file.stem.removesuffix("_label")
        video_stem = file_index.resolve_stem(label_file.with_name(stem + SUFFIX))
        videos = videos_by_directory.get(directory, [])
        video = next((path for path in videos if get_media_stem(path) == video_stem), None)
        images = images_by_directory.get(directory / stem) or images_by_directory.get(directory)
        group_path = directory if stem.casefold() in MODALITY_NAMES else None
        if video:
            annotations += [
                ImageAnnotation(video, objects, clip=video, frame=index, group_path=group_path)
                for index, objects in enumerate(frames)
            ]
        elif images:
            annotations += _annotate_image_sequence(images, frames, group_path, log)
        else:
            log.add(ORPHAN_REPAIR, label_file)
    log_unused_media(file_index.images, annotations, log)
    return ParsedAnnotations(annotations)


def parse_frames(
    content: dict[str, Any], label_file: Path, log: ValidationLog
) -> list[list[ObjectAnnotation]]:
    """Return the objects of each frame."""
    with wrap_parse_errors("an Anti-UAV label file", label_file):
        boxes = [list(box or ()) for box in content["gt_rect"]]
        flags = list(content.get("exist", map(any, boxes)))
    if len(flags) != len(boxes):
        raise UserError(
            f"{label_file}: {len(flags)} `exist` flags, but {len(boxes)} `gt_rect` boxes"
        )
    frames: list[list[ObjectAnnotation]] = []
    for index, (flag, box) in enumerate(zip(flags, boxes, strict=True)):
        location = f"{label_file}: gt_rect[{index}]"
        if parse_non_negative_int(flag, "flag", f"{label_file}: exist[{index}]"):
            frames.append([parse_xywh_object("drone", box or [0, 0, 0, 0], location)])
            continue
        frames.append([])
        if len(box) == 4 and all(isinstance(side, int | float) and side > 0 for side in box[2:]):
            log.add("box in a frame whose `exist` flag is 0, dropped", location)
    return frames


def _annotate_image_sequence(
    images: list[Path],
    frames: list[list[ObjectAnnotation]],
    group_path: Path | None,
    log: ValidationLog,
) -> list[ImageAnnotation]:
    """Match frames to images by the number in each name, so that a gap shifts no labels."""
    image_by_number = {}
    for image in images:
        if numbers := re.findall(r"\d+", image.stem):
            image_by_number[int(numbers[-1])] = image
    clip = images[0].parent
    first_number = min(image_by_number, default=0)
    if len(image_by_number) != len(frames):
        log.add(
            FRAME_COUNT_REPAIR,
            f"{clip}: labels for {len(frames)} frames, {len(image_by_number)} images",
        )
        # The first images may be the missing ones.
        first_number = min(first_number, 1)
    return [
        ImageAnnotation(path, objects, clip=clip, frame=index, group_path=group_path)
        for index, objects in enumerate(frames)
        if (path := image_by_number.get(first_number + index))
    ]
