"""Conversion of a data set to COCO files that MMDetection's `CocoDataset` reads."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from PIL import Image

from dtd_yolo.data.coco_output import build_coco_dataset
from dtd_yolo.data.structures import AnnotatedDataset, Sample
from dtd_yolo.media.images import encode_image, read_exif_orientation, read_image
from dtd_yolo.utils.fileio import (
    UniquePathAllocator,
    check_outside_data_directories,
    create_directory_atomically,
)
from dtd_yolo.utils.progress import track_progress


def write_coco_dataset(dataset: AnnotatedDataset, output_directory: Path) -> None:
    """Write `images/` and `annotations/<split>.json`, with names relative to the directory."""
    check_outside_data_directories(output_directory, dataset.formats)
    data_roots = list(dataset.formats)
    path_allocator = UniquePathAllocator()
    with create_directory_atomically(output_directory) as root:
        (root / "annotations").mkdir()
        for split, samples in dataset.splits.items():
            image_directory = root / "images" / split
            image_directory.mkdir(parents=True)
            file_names = [
                _copy_image(sample, image_directory, path_allocator).relative_to(root).as_posix()
                for sample in track_progress(samples, f"Writing {split}")
            ]
            content = build_coco_dataset(samples, dataset.classes, file_names)
            for image_record, sample in zip(content["images"], samples, strict=True):
                image_record.update(_get_extension_fields(sample, data_roots[sample.dataset_index]))
            (root / "annotations" / f"{split}.json").write_text(json.dumps(content))


def _get_extension_fields(sample: Sample, data_root: str) -> dict[str, Any]:
    """Return the non-standard image fields that the `coco` format reader restores."""
    fields: dict[str, Any] = {}
    if sample.clip:
        fields["clip"] = os.path.relpath(sample.clip, data_root)
        fields["frame"] = sample.frame
    if not len(sample.boxes):
        fields["background"] = True
    if sample.loose:
        fields["loose"] = True
    return fields


def _copy_image(sample: Sample, directory: Path, path_allocator: UniquePathAllocator) -> Path:
    """Copy the image, or write an upright 8-bit PNG if decoders could disagree on its pixels."""
    if _is_8_bit_without_alpha(sample.path) and read_exif_orientation(sample.path) == 1:
        output_path = path_allocator.allocate_path(directory / f"{sample.stem}{sample.path.suffix}")
        shutil.copyfile(sample.path, output_path)
    else:
        output_path = path_allocator.allocate_path(directory / f"{sample.stem}.png")
        output_path.write_bytes(encode_image(read_image(sample.path), ".png"))
    return output_path


def _is_8_bit_without_alpha(path: Path) -> bool:
    with Image.open(path) as image:
        if image.mode not in ("RGB", "L"):
            return False
        if image.format == "JPEG":
            return True
        # Pillow reports 16-bit color as RGB; only the decoder's raw mode gives the bit depth.
        return not any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
