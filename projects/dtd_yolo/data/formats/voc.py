"""Pascal VOC: one XML file per image or video frame."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dtd_yolo.data.annotations import Box, ObjectAnnotation, ParsedAnnotations
from dtd_yolo.data.conventions import check_corner_order
from dtd_yolo.data.fields import parse_declared_size, parse_float, parse_floats
from dtd_yolo.data.file_index import FileIndex, group_paths
from dtd_yolo.data.file_matching import match_image_files
from dtd_yolo.data.formats.background import add_background_images
from dtd_yolo.data.names import get_media_stem
from dtd_yolo.data.parsing import read_bytes, read_xml
from dtd_yolo.data.shapes import center_to_bbox, enclose_rotated_box, points_to_bbox
from dtd_yolo.data.validation_log import NO_BOX_REPAIR, SHAPE_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError

SUFFIX = ".xml"
FORMAT_MARKERS = (b"<annotation>", b"<annotation ", b"<bndbox")
CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
OBJECT_PATTERN = re.compile(rb"<object")
_GEOMETRY_PATTERN = re.compile(rb"<(?:bndbox|robndbox|polygon|segm)[\s>]")
_TOOL_PATTERN = re.compile(rb"(?i)cvat|labelme|labelimg|<robndbox")


@dataclass
class VocFile:
    """The objects of one file, with their corners as written and their rotations in degrees."""

    objects: list[tuple[ObjectAnnotation, float]] = field(default_factory=list)
    declared_size: tuple[float, float] | None = None
    is_zero_based: bool = False


def matches_format(file_index: FileIndex) -> bool:
    return any(file_index.contains_marker(SUFFIX, marker) for marker in FORMAT_MARKERS)


def load_annotations(file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations:
    # Match by file name, because the <filename> element is stale after images are renamed.
    pairs = match_image_files(file_index, _select_label_files(file_index, log), OBJECT_PATTERN, log)
    voc_files = [read_label_file(label_file, log) for label_file, _ in pairs]
    check_corner_order([obj for voc_file in voc_files for obj, _ in voc_file.objects])
    origin = 1
    for (label_file, _), voc_file in zip(pairs, voc_files, strict=True):
        if voc_file.is_zero_based:
            log.add("VOC set read as 0-based, because of this file", label_file)
            origin = 0
            break
    annotations = [annotation for _, annotation in pairs]
    for annotation, voc_file in zip(annotations, voc_files, strict=True):
        annotation.declared_size = voc_file.declared_size
        for obj, degrees in voc_file.objects:
            # Some tools write the corners in the order that they were dragged.
            x1, y1, x2, y2 = points_to_bbox(obj.box)
            box = (x1 - origin, y1 - origin, x2, y2)
            if degrees:
                box = enclose_rotated_box(box, degrees)
            annotation.objects.append(replace(obj, box=box))
    return ParsedAnnotations(add_background_images(annotations, file_index, SUFFIX, log))


def _select_label_files(file_index: FileIndex, log: ValidationLog) -> list[Path]:
    """Skip a file whose objects have no geometry if a file with the same stem has some."""
    label_files = file_index.get_files(SUFFIX)
    skipped_files = set()
    for paths in group_paths(label_files, get_media_stem).values():
        if len(paths) < 2:
            continue
        boxless_files = [path for path in paths if not _GEOMETRY_PATTERN.search(read_bytes(path))]
        if len(boxless_files) < len(paths):
            skipped_files |= {
                path for path in boxless_files if OBJECT_PATTERN.search(read_bytes(path))
            }
    for path in sorted(skipped_files):
        log.add("label file whose objects have no box, dropped", path)
    return [path for path in label_files if path not in skipped_files]


def read_label_file(label_file: Path, log: ValidationLog) -> VocFile:
    content = read_bytes(label_file)
    if not content.strip():
        return VocFile()
    root = read_xml(label_file)
    if root.tag != "annotation":
        raise UserError(
            f"{label_file}:{root.sourceline}: expected <annotation>, found <{root.tag}>"
        )
    objects = []
    for node in root.iter("object"):
        location = f"{label_file}:{node.sourceline}"
        if node.findtext("deleted", "").strip() == "1":
            log.add("object marked as deleted, dropped", location)
        elif geometry := _parse_geometry(node, location, log):
            box, degrees = geometry
            is_difficult = node.findtext("difficult", "").strip().lower() in ("1", "true")
            obj = ObjectAnnotation(node.findtext("name", ""), box, location, is_difficult)
            objects.append((obj, degrees))
        else:
            log.add(NO_BOX_REPAIR, location)
    coordinates = [value for obj, _ in objects for value in obj.box]
    has_zero_or_fraction = any(value == 0 or value % 1 for value in coordinates)
    return VocFile(
        objects,
        parse_declared_size(root.findtext("size/width"), root.findtext("size/height")),
        is_zero_based=has_zero_or_fraction or _is_tool_output(root, content),
    )


def _is_tool_output(root: Any, content: bytes) -> bool:
    """Return whether the file has an annotation tool's name, or LabelImg's or CVAT's header."""
    has_tool_header = root.findtext("source/database") == "Unknown" and (
        root.find("path") is not None or root.findtext("source/annotation") == "Unknown"
    )
    return has_tool_header or bool(_TOOL_PATTERN.search(content))


def _parse_geometry(node: Any, location: str, log: ValidationLog) -> tuple[Box, float] | None:
    """Return an object's unrotated box and its rotation in degrees, or None if it has no shape."""
    if node.find("robndbox/*") is not None:
        texts = [node.findtext(f"robndbox/{tag}") for tag in ("cx", "cy", "w", "h", "angle")]
        center_x, center_y, width, height, radians = parse_floats(texts, location, 5)
        log.add(SHAPE_REPAIR, location)
        return center_to_bbox(center_x, center_y, width, height), math.degrees(radians)
    for parent in ("bndbox", "segm/box"):
        texts = [node.findtext(f"{parent}/{tag}") for tag in CORNER_TAGS]
        if any(texts):
            x1, y1, x2, y2 = parse_floats(texts, location, 4)
            rotation = node.findtext("attributes/attribute[name='rotation']/value")
            degrees = parse_float(rotation or 0, location)
            if degrees:
                log.add(SHAPE_REPAIR, location)
            return (x1, y1, x2, y2), degrees
    xs = _parse_vertex_coordinates(node, "x", location)
    ys = _parse_vertex_coordinates(node, "y", location)
    if not xs or not ys:
        return None
    log.add(SHAPE_REPAIR, location)
    return (min(xs), min(ys), max(xs), max(ys)), 0


def _parse_vertex_coordinates(node: Any, axis: str, location: str) -> list[float]:
    """Return the values of a polygon's elements named like <x> or <x1>, for one `axis`."""
    elements = [*node.iterfind("polygon//*"), *node.iterfind("bndbox/*")]
    texts = [element.text for element in elements if re.fullmatch(rf"{axis}\d*", element.tag)]
    return parse_floats(texts, location)
