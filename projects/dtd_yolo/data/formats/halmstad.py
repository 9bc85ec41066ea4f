"""Halmstad: one MATLAB `groundTruth` object per video, with loose, 1-based boxes."""

import json
import warnings
from pathlib import Path
from typing import Any

from dtd_yolo.data.annotations import ImageAnnotation, ObjectAnnotation, ParsedAnnotations
from dtd_yolo.data.fields import parse_xywh_box
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.names import get_media_stem, normalize_name
from dtd_yolo.data.orphans import log_unused_media
from dtd_yolo.data.parsing import wrap_parse_errors
from dtd_yolo.data.validation_log import ORPHAN_REPAIR, ValidationLog
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import get_cache_path, write_atomically

SUFFIX = ".mat"
STEM_SUFFIX = "_LABELS"
CLASSES = ["drone", "bird", "airplane", "helicopter"]


def matches_format(file_index: FileIndex) -> bool:
    return bool(_find_label_files(file_index))


def load_annotations(file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations:
    video_by_key = {(video.parent, get_media_stem(video)): video for video in file_index.videos}
    annotations = []
    for label_file in _find_label_files(file_index):
        video_stem = normalize_name(label_file.stem[: -len(STEM_SUFFIX)])
        if video := video_by_key.get((label_file.parent, video_stem)):
            annotations += _read_label_file(label_file, video)
        else:
            log.add(ORPHAN_REPAIR, label_file)
    log_unused_media(file_index.images, annotations, log)
    used_names = {obj.class_name for annotation in annotations for obj in annotation.objects}
    return ParsedAnnotations(annotations, [name for name in CLASSES if name in used_names])


def _find_label_files(file_index: FileIndex) -> list[Path]:
    return [
        path for path in file_index.get_files(SUFFIX) if path.stem.upper().endswith(STEM_SUFFIX)
    ]


def _read_label_file(label_file: Path, video: Path) -> list[ImageAnnotation]:
    # Parsing MATLAB objects takes longer than all the rest of loading the set.
    cache_file = get_cache_path("halmstad-1", label_file)
    if not cache_file.exists():
        write_atomically(cache_file, json.dumps(_read_matlab_table(label_file)))
    annotations = []
    for frame_index, rows in enumerate(json.loads(cache_file.read_bytes())):
        location = f"{label_file}: frame {frame_index}"
        objects = [
            ObjectAnnotation(class_name, parse_xywh_box(values, location, origin=1), location)
            for class_name, values in rows
        ]
        annotations.append(
            ImageAnnotation(video, objects, clip=video, frame=frame_index, is_loose=True)
        )
    return annotations


def _read_matlab_table(label_file: Path) -> list[list[tuple[str, list[float]]]]:
    """Return the (class name, box) pairs of each frame."""
    from matio import load_from_mat

    try:
        with warnings.catch_warnings(action="ignore"):
            table = load_from_mat(str(label_file))["gTruth"].properties["any"]["LabelData"]
    except Exception:  # A corrupt file can raise almost any exception type.
        raise UserError(f"{label_file}: corrupt, or not a MATLAB groundTruth file") from None
    with wrap_parse_errors("a table of boxes", label_file):
        # There is one record per frame: its time, then one cell per class.
        records = table.item().reshape(-1)
        class_names = records.dtype.names[1:]
        return [
            [(name.lower(), box) for name in class_names for box in _parse_cell(record[name])]
            for record in records
        ]


def _parse_cell(cell: Any) -> list[list[float]]:
    """Return the boxes of a cell, which is a matrix or an array of structs with a `Position`."""
    if cell.dtype.names:
        return [box for position in cell["Position"].flat for box in _parse_cell(position)]
    return cell.reshape(-1, 4).tolist()
