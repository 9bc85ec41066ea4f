"""Write the files of `dtd detect --out`, without replacing any existing file."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from dtd_yolo.inference.pipeline import FrameResult
from dtd_yolo.inference.record_file import RecordFile
from dtd_yolo.media.discovery import IMAGE_SUFFIXES
from dtd_yolo.media.images import encode_image
from dtd_yolo.media.video_writer import open_h264_writer
from dtd_yolo.structures.bbox import get_box_centers, get_box_sizes
from dtd_yolo.structures.coco import build_coco_categories, build_coco_objects
from dtd_yolo.structures.detections import Detections
from dtd_yolo.utils.fileio import UniquePathAllocator, write_atomically
from dtd_yolo.visualization.annotators import PALETTE, draw_annotations, format_class_name

FRAME_COLUMNS = ("frame", "time", "width", "height")
CSV_COLUMNS = ("source", *FRAME_COLUMNS, "label", "score", "x1", "y1", "x2", "y2")
COCO_IMAGE_KEYS = ("frame", "width", "height", "truncated")
# Annotated images of other formats are written as JPEG.
ENCODED_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp")


def draw_detections(image: np.ndarray, detections: Detections) -> np.ndarray:
    captions = [
        f"{format_class_name(detections.classes[class_id], class_id)} {score:.2f}"
        for class_id, score in zip(detections.class_ids, detections.scores, strict=True)
    ]
    colors = [PALETTE[class_id % len(PALETTE)] for class_id in detections.class_ids]
    return draw_annotations(image, detections.boxes, captions, colors)


class ResultWriter:
    """Write one output format. Each result is in its final file when `write` returns."""

    def __init__(self, output_directory: Path, classes: Sequence[str]) -> None:
        self._directory = output_directory
        self._allocator = UniquePathAllocator()
        self._open_files = ExitStack()
        self._create_files(classes)

    def write(self, result: FrameResult) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._open_files.close()

    def _create_files(self, classes: Sequence[str]) -> None:
        """Create the files that exist even if there are no results."""

    def _open_record_file(self, path: Path, **layout: str) -> RecordFile:
        file = RecordFile(path, **layout)
        self._open_files.callback(file.close)
        return file


class JsonLinesWriter(ResultWriter):
    """Write one JSON line per frame."""

    def _create_files(self, classes: Sequence[str]) -> None:
        path = self._allocator.reserve_path(self._directory / "detections.jsonl")
        self._file = self._open_record_file(path)

    def write(self, result: FrameResult) -> None:
        self._file.append(json.dumps(result.to_record()) + "\n")


def _escape_formula(cell: str) -> str:
    """Keep a spreadsheet from evaluating a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _format_csv_rows(rows: Iterable[Sequence[Any]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


class CsvWriter(ResultWriter):
    """Write one CSV row per detection."""

    def _create_files(self, classes: Sequence[str]) -> None:
        # Without the byte order mark, Excel decodes non-ASCII names incorrectly.
        header = "\N{BYTE ORDER MARK}" + _format_csv_rows([CSV_COLUMNS])
        path = self._allocator.reserve_path(self._directory / "detections.csv")
        self._file = self._open_record_file(path, header=header)

    def write(self, result: FrameResult) -> None:
        record = result.to_record()
        frame_cells = [_escape_formula(record["source"]), *map(record.get, FRAME_COLUMNS)]
        rows = (
            [
                *frame_cells,
                _escape_formula(detection["label"]),
                detection["score"],
                *detection["box"],
            ]
            for detection in record["detections"]
        )
        self._file.append(_format_csv_rows(rows))


class CocoWriter(ResultWriter):
    """Write a COCO results list, and a COCO file without annotations that defines its ids."""

    def _create_files(self, classes: Sequence[str]) -> None:
        results_path = self._allocator.reserve_path(self._directory / "coco_results.json")
        self._results_file = self._open_record_file(
            results_path, header="[", separator=",\n", footer="]\n"
        )
        categories = build_coco_categories(classes)
        images_name = results_path.name.replace("results", "images")
        self._images_file = self._open_record_file(
            self._allocator.reserve_path(self._directory / images_name),
            header=f'{{"info": {{}}, "categories": {json.dumps(categories)}, "annotations": [],'
            ' "images": [',
            separator=",\n",
            footer="]}\n",
        )

    def write(self, result: FrameResult) -> None:
        record = result.to_record()
        image_id = self._images_file.record_count + 1
        image = {"id": image_id, "file_name": record["source"]}
        image |= {key: record.get(key) for key in COCO_IMAGE_KEYS if key in record}
        self._images_file.append(json.dumps(image))
        detections = record["detections"]
        if not detections:
            return
        # The record's rounded boxes are used, so that every output has the same coordinates.
        boxes = np.array([detection["box"] for detection in detections])
        coco_objects = build_coco_objects(image_id, boxes, result.detections.class_ids, decimals=2)
        rows = [
            json.dumps(coco_object | {"score": detection["score"]})
            for coco_object, detection in zip(coco_objects, detections, strict=True)
        ]
        self._results_file.append(",\n".join(rows))


def _get_frame_name(result: FrameResult) -> Path:
    """Return the relative path of a JPEG that contains the result's frame."""
    if result.is_single_image:
        return result.source.name.with_suffix(".jpg")
    return result.source.name.with_suffix("") / f"{result.frame.index:06d}.jpg"


def _format_yolo_labels(detections: Detections, width: int, height: int) -> str:
    """Return one `class cx cy w h` line per detection, in fractions of the image size."""
    boxes = np.hstack([get_box_centers(detections.boxes), get_box_sizes(detections.boxes)])
    relative_boxes = boxes / (width, height, width, height)
    lines = []
    for class_id, box in zip(detections.class_ids, relative_boxes, strict=True):
        coordinates = " ".join(f"{coordinate:.6f}" for coordinate in box)
        lines.append(f"{class_id} {coordinates}\n")
    return "".join(lines)


class YoloWriter(ResultWriter):
    """Write unannotated images with predicted labels, as a YOLO dataset to correct and train on."""

    def _create_files(self, classes: Sequence[str]) -> None:
        self._root = self._allocator.reserve_path(self._directory / "yolo", is_directory=True)
        write_atomically(self._root / "classes.txt", "".join(f"{name}\n" for name in classes))

    def write(self, result: FrameResult) -> None:
        source = result.source
        image = result.frame.image
        if result.is_single_image and source.name.suffix.lower() in IMAGE_SUFFIXES:
            name = source.name
            content = source.path.read_bytes()
        else:
            name = _get_frame_name(result)
            content = encode_image(image, ".jpg")
        image_path = self._allocator.allocate_path(self._root / "images" / name)
        label_name = image_path.relative_to(self._root / "images").with_suffix(".txt")
        height, width = image.shape[:2]
        labels = _format_yolo_labels(result.detections, width, height)
        # The labels come first, because an image without them would train as background.
        write_atomically(self._root / "labels" / label_name, labels, durable=False)
        write_atomically(image_path, content, durable=False)


class AnnotatedMediaWriter(ResultWriter):
    """Write images and videos with the detections drawn on them."""

    def write(self, result: FrameResult) -> None:
        image = draw_detections(result.frame.image, result.detections)
        if result.frame.index == 0:
            self._open_files.close()  # This completes the previous source's video.
        if result.frame_rate is None:
            self._write_image(result, image)
            return
        if result.frame.index == 0:
            self._open_video(result, result.frame_rate)
        self._write_video_frame(image, result.frame.time)

    def _write_image(self, result: FrameResult, image: np.ndarray) -> None:
        name = result.source.name
        if not result.is_single_image or name.suffix.lower() not in ENCODED_SUFFIXES:
            name = _get_frame_name(result)
        self._allocator.write_file(self._directory / name, encode_image(image, name.suffix))

    def _open_video(self, result: FrameResult, frame_rate: Fraction) -> None:
        path = self._allocator.reserve_path(
            self._directory / result.source.name.with_suffix(".mp4")
        )
        height, width = result.frame.image.shape[:2]
        video_writer = open_h264_writer(
            path, width, height, frame_rate, result.frame.sample_aspect_ratio, in_place=True
        )
        self._write_video_frame = self._open_files.enter_context(video_writer)


# In the order of writing: records come before the images that may fill the disk.
WRITERS: dict[str, type[ResultWriter]] = {
    "jsonl": JsonLinesWriter,
    "csv": CsvWriter,
    "coco": CocoWriter,
    "yolo": YoloWriter,
    "pictures": AnnotatedMediaWriter,
}
