"""COCO: one JSON file per split, with `images`, `annotations` and `categories`."""

from pathlib import Path
from typing import Any

from dtd_yolo.data.annotations import ImageAnnotation, ParsedAnnotations
from dtd_yolo.data.fields import parse_class_name, parse_declared_size
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.formats.coco_annotations import normalize_id, parse_objects
from dtd_yolo.data.image_finder import ImageFinder
from dtd_yolo.data.names import find_split_token
from dtd_yolo.data.orphans import log_unused_media
from dtd_yolo.data.parsing import read_json, wrap_parse_errors
from dtd_yolo.data.structures import normalize_class_name
from dtd_yolo.data.validation_log import MISSING_IMAGE_REPAIR, UNLABELED_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError

SUFFIX = ".json"
# The official download has files with these prefixes beside its detection labels.
OTHER_TASK_PREFIXES = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")


def matches_format(file_index: FileIndex) -> bool:
    return file_index.contains_marker(SUFFIX, b'"file_name"')


def load_annotations(file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations:
    finder = ImageFinder(file_index)
    parsed = ParsedAnnotations([])
    listed_annotations = []
    for label_file in file_index.get_files(SUFFIX):
        content = None if label_file.name.startswith(OTHER_TASK_PREFIXES) else read_json(label_file)
        if not isinstance(content, dict) or not {"images", "annotations"} & content.keys():
            log.add("JSON file that holds no COCO boxes, not used", label_file)
            continue
        split = file_index.get_split(label_file) or find_split_token(label_file.stem)
        with wrap_parse_errors("a COCO file", label_file):
            annotation_by_id = _parse_images(content, label_file, split, finder, log)
            annotations = list(filter(None, annotation_by_id.values()))
            listed_annotations += annotations
            if content.get("annotations") is None:
                for annotation in annotations:
                    log.add(UNLABELED_REPAIR, annotation.media_path)
                continue
            class_names = _parse_categories(content["categories"], label_file)
            _attach_objects(content["annotations"], annotation_by_id, class_names, label_file, log)
            parsed.annotations += annotations
            parsed.classes += _select_classes(content["categories"], class_names, annotations)
    log_unused_media(file_index.images, listed_annotations, log)
    return parsed


def _parse_images(
    content: dict[str, Any],
    label_file: Path,
    split: str | None,
    finder: ImageFinder,
    log: ValidationLog,
) -> dict[str, ImageAnnotation | None]:
    """Return an annotation without objects for each image id, or None if its file is missing."""
    records = content["images"]
    paths = finder.find_images([(record["file_name"], split) for record in records], label_file)
    annotation_by_id: dict[str, ImageAnnotation | None] = {}
    for record, path in zip(records, paths, strict=True):
        image_id = normalize_id(record["id"])
        if image_id in annotation_by_id:
            raise UserError(f"{label_file}: two images have the id {record['id']}")
        if not path:
            annotation_by_id[image_id] = None
            log.add(MISSING_IMAGE_REPAIR, f"{label_file}: {record['file_name']}")
            continue
        # `clip`, `loose` and `background` are extensions that `dtd data convert` writes.
        clip = record.get("clip")
        video_id = record.get("video_id")
        annotation_by_id[image_id] = ImageAnnotation(
            path,
            [],
            split,
            declared_size=parse_declared_size(record.get("width"), record.get("height")),
            group_path=label_file.with_suffix("") / str(clip) if clip else None,
            is_loose=record.get("loose") is True,
            scene_key=None if video_id is None else (label_file, normalize_id(video_id)),
            is_annotated=bool(content.get("annotations")) or record.get("background") is True,
        )
    return annotation_by_id


def _parse_categories(categories: list[dict[str, Any]], label_file: Path) -> dict[str, str]:
    """Return the class name of each category id."""
    class_names: dict[str, str] = {}
    for category in categories:
        category_id = normalize_id(category["id"])
        name = parse_class_name(category["name"])
        first_name = class_names.setdefault(category_id, name)
        if normalize_class_name(first_name) != normalize_class_name(name):
            raise UserError(
                f"{label_file}: the category id {category_id} is both {first_name!r} and {name!r}"
            )
    return class_names


def _attach_objects(
    records: list[dict[str, Any]],
    annotation_by_id: dict[str, ImageAnnotation | None],
    class_names: dict[str, str],
    label_file: Path,
    log: ValidationLog,
) -> None:
    """Append the object of each COCO annotation in `records` to the annotation of its image."""
    referenced_ids = set()
    orphan_locations = []
    objects = parse_objects(records, class_names, label_file, log)
    for record, obj in zip(records, objects, strict=True):
        image_id = normalize_id(record["image_id"])
        referenced_ids.add(image_id)
        if obj is None:
            continue
        if image_id not in annotation_by_id:
            orphan_locations.append(f"{obj.location} (image_id {image_id})")
            log.add("annotation of an image that is not listed, dropped", obj.location)
        elif annotation := annotation_by_id[image_id]:
            annotation.objects.append(obj)
    if not orphan_locations:
        return
    for image_id, annotation in annotation_by_id.items():
        if annotation and image_id not in referenced_ids:
            raise UserError(
                f"{orphan_locations[0]} matches no listed image, and {annotation.media_path} has no"
                " annotation. Correct the ids; or, if they are unrelated, remove the annotations"
                " that match nothing"
            )


def _select_classes(
    categories: list[dict[str, Any]],
    class_names: dict[str, str],
    annotations: list[ImageAnnotation],
) -> list[str]:
    """Omit unused supercategories: Roboflow lists the project itself as a category."""
    supercategories = {category.get("supercategory") for category in categories}
    used_names = {obj.class_name for annotation in annotations for obj in annotation.objects}
    return [
        name for name in class_names.values() if name in used_names or name not in supercategories
    ]
