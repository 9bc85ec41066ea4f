"""One reader module per label format, and format detection."""

from typing import Protocol

from dtd_yolo.data.annotations import ParsedAnnotations
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.formats import (
    anti_uav,
    background,
    coco,
    cvat,
    drone_vs_bird,
    halmstad,
    labelme,
    voc,
    yolo,
)
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.errors import UserError


class FormatReader(Protocol):
    """The interface of a reader module. `SUFFIX` is the suffix of its label files."""

    SUFFIX: str

    def matches_format(self, file_index: FileIndex) -> bool: ...
    def load_annotations(self, file_index: FileIndex, log: ValidationLog) -> ParsedAnnotations: ...


FORMATS: dict[str, FormatReader] = {
    "coco": coco,
    "yolo": yolo,
    "voc": voc,
    "drone-vs-bird": drone_vs_bird,
    "anti-uav": anti_uav,
    "halmstad": halmstad,
    "cvat": cvat,
    "labelme": labelme,
    "background": background,
}


def select_format(file_index: FileIndex, requested_format: str | None, is_forced: bool) -> str:
    """Return `requested_format` if it matches or `is_forced`, and else the one detected format."""
    matching_formats = [
        name for name, reader in FORMATS.items() if reader.matches_format(file_index)
    ]
    if requested_format and (is_forced or requested_format in matching_formats):
        return requested_format
    if len(matching_formats) > 1:
        raise UserError(
            f"{file_index.root} can be read as {' or '.join(matching_formats)};"
            " choose one with --format"
        )
    if not matching_formats:
        raise UserError(_format_no_match_message(file_index))
    return matching_formats[0]


def _format_no_match_message(file_index: FileIndex) -> str:
    file_counts = ", ".join(
        f"{len(file_index.get_files(suffix))} {suffix}" for suffix in background.LABEL_SUFFIXES
    )
    message = (
        f"found no labels that match an image or video in {file_index.root} or below it, among"
        f" {len(file_index.images)} images, {len(file_index.videos)} videos and {file_counts} files"
    )
    media_paths = file_index.images + file_index.videos
    if examples := background.find_label_files(file_index)[-1:] + media_paths[:1]:
        message += f", such as {' and '.join(map(str, examples))}"
    return f"{message}. Formats tried: {', '.join(FORMATS)}"
