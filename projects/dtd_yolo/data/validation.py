"""The checks and repairs that apply to the annotations of every format."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from dtd_yolo.data.annotations import Box, ImageAnnotation
from dtd_yolo.data.class_mapping import IGNORE_REGION_NAME
from dtd_yolo.data.conventions import check_pixel_units
from dtd_yolo.data.image_info import ImageInfo
from dtd_yolo.data.structures import Sample, normalize_class_name
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.errors import UserError

# In pixels. Normalized coordinates with few decimals overshoot the image edge by up to this.
ROUNDING_TOLERANCE = 0.05
TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
EMPTY_BOXES = np.empty((0, 4), np.float32)
EMPTY_CLASS_IDS = np.empty(0, np.int64)


def merge_duplicate_annotations(annotations: Iterable[ImageAnnotation]) -> list[ImageAnnotation]:
    """Merge the annotations of one image within each split. Raise a `UserError` on a conflict."""
    merged: dict[tuple[Path, int | None, str | None], ImageAnnotation] = {}
    first_with_objects: dict[tuple[Path, int | None], ImageAnnotation] = {}
    for annotation in annotations:
        image_key = (annotation.media_path, annotation.frame)
        if annotation.objects:
            reference = first_with_objects.setdefault(image_key, annotation)
            _check_annotation_conflict(reference, annotation)
        target = merged.setdefault((*image_key, annotation.split), annotation)
        if target is not annotation:
            # Copies of an annotation in other splits reference the same list, so do not extend it.
            target.objects = target.objects + annotation.objects
    return list(merged.values())


def _check_annotation_conflict(first: ImageAnnotation, second: ImageAnnotation) -> None:
    """Raise a `UserError` if two label files give different boxes for a class that both have."""
    first_file = first.objects[0].label_file
    second_file = second.objects[0].label_file
    if first_file == second_file:
        return
    first_boxes = _group_rounded_boxes(first)
    second_boxes = _group_rounded_boxes(second)
    for class_name in first_boxes.keys() & second_boxes.keys():
        if first_boxes[class_name] != second_boxes[class_name]:
            raise UserError(
                f"{first_file} and {second_file} give {first.media_path} different boxes; keep one"
            )


def _group_rounded_boxes(annotation: ImageAnnotation) -> dict[str, set[tuple[int, ...]]]:
    boxes_by_class: dict[str, set[tuple[int, ...]]] = {}
    for obj in annotation.objects:
        boxes_by_class.setdefault(obj.class_name, set()).add(tuple(map(round, obj.box)))
    return boxes_by_class


def validate_sample(
    annotation: ImageAnnotation,
    image_path: Path,
    image_info: ImageInfo,
    class_ids: dict[str, int],
    log: ValidationLog,
) -> Sample:
    """Convert `annotation` to a sample with unique pixel boxes inside the upright image."""
    check_pixel_units(annotation)
    size = image_info.size
    width, height = size
    is_transposed = (
        image_info.orientation in TRANSPOSING_ORIENTATIONS
        and annotation.declared_size == (height, width)
        and width != height
    )
    if is_transposed:
        log.add("labels drawn before EXIF rotation, turned upright", image_path)
    elif annotation.declared_size not in (None, size):
        log.add("label file states another size, image trusted", image_path)

    is_ignored_by_object: dict[tuple[Box, int], bool] = {}
    for obj in annotation.objects:
        if not obj.class_name.strip():
            raise UserError(f"{obj.location}: the object has no class name")
        is_ignore_region = normalize_class_name(obj.class_name) == IGNORE_REGION_NAME
        if obj.class_name not in class_ids and not is_ignore_region:
            log.add("box of an ignored class, now background", obj.location)
            continue
        box = obj.box
        if annotation.is_normalized:
            box = (box[0] * width, box[1] * height, box[2] * width, box[3] * height)
        if is_transposed:
            box = _apply_exif_orientation(box, image_info)
        clipped_box = _clip_box(box, size, obj.location, log)
        if clipped_box is None:
            continue
        if is_ignore_region:
            for class_id in sorted(set(class_ids.values())):
                is_ignored_by_object.setdefault((clipped_box, class_id), True)
        elif (clipped_box, class_ids[obj.class_name]) in is_ignored_by_object:
            log.add("repeated box, dropped", obj.location)
        else:
            is_ignored_by_object[clipped_box, class_ids[obj.class_name]] = obj.is_ignored

    objects = [key for key, is_ignored in is_ignored_by_object.items() if not is_ignored]
    ignored_objects = [key for key, is_ignored in is_ignored_by_object.items() if is_ignored]
    return Sample(
        image_path,
        size,
        *_to_arrays(objects),
        *_to_arrays(ignored_objects),
        loose=annotation.is_loose,
        clip=annotation.clip,
        frame=annotation.frame,
    )


def _apply_exif_orientation(box: Box, image_info: ImageInfo) -> Box:
    """Map `box` from the stored to the upright image, for one of `TRANSPOSING_ORIENTATIONS`."""
    box = (box[1], box[0], box[3], box[2])
    if image_info.orientation in (6, 7):
        box = (image_info.width - box[2], box[1], image_info.width - box[0], box[3])
    if image_info.orientation in (7, 8):
        box = (box[0], image_info.height - box[3], box[2], image_info.height - box[1])
    return box


def _clip_box(
    box: Box, image_size: tuple[int, int], location: str, log: ValidationLog
) -> Box | None:
    """Clip `box` to the image. Return None if no area remains."""
    x1, y1, x2, y2 = box
    width, height = image_size
    if min(x2 - x1, y2 - y1) < ROUNDING_TOLERANCE:
        log.add("box with no area, dropped", location)
        return None
    clipped_box = (max(x1, 0), max(y1, 0), min(x2, width), min(y2, height))
    if min(clipped_box[2] - clipped_box[0], clipped_box[3] - clipped_box[1]) < ROUNDING_TOLERANCE:
        log.add("box outside the image, dropped", location)
        return None
    if max(-x1, -y1, x2 - width, y2 - height) > ROUNDING_TOLERANCE:
        log.add("box partly outside the image, clipped", location)
    return clipped_box


def _to_arrays(objects: list[tuple[Box, int]]) -> tuple[np.ndarray, np.ndarray]:
    """Convert (box, class id) pairs to (N, 4) boxes and (N,) class ids."""
    if not objects:
        return EMPTY_BOXES, EMPTY_CLASS_IDS
    boxes, class_ids = zip(*objects, strict=True)
    return np.array(boxes, np.float32), np.array(class_ids, np.int64)
