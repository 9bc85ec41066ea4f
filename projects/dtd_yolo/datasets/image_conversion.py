"""Cached PNG copies of the images that MMDetection's loader decodes differently from `read_image`.

`LoadImageFromFile` truncates 16-bit values, ignores the orientation of WebP and AVIF files, and
rejects a JPEG file without an end marker.
"""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from dtd_yolo.media.images import JPEG_END_MARKER, read_image, write_image
from dtd_yolo.utils.fileio import get_cache_directory

JPEG_SIGNATURE = b"\xff\xd8"
PNG_SIGNATURE = b"\x89PNG"
PNG_BIT_DEPTH_OFFSET = 24


def get_loadable_path(path: Path) -> Path:
    """Return a file from which `LoadImageFromFile` reads the pixels of `read_image(path)`."""
    if _is_plain_image(path):
        return path
    status = path.stat()
    fingerprint = repr((path.resolve(), status.st_size, status.st_mtime_ns))
    digest = hashlib.sha256(fingerprint.encode()).hexdigest()[:32]
    converted_path = get_cache_directory() / "converted" / digest / f"{path.stem}.png"
    if not converted_path.exists():
        if _is_decoded_identically(path, fingerprint):
            return path
        write_image(converted_path, read_image(path))
    return converted_path


def _is_plain_image(path: Path) -> bool:
    """Detect a complete JPEG or an 8-bit PNG file without decoding it."""
    with path.open("rb") as file:
        header = file.read(PNG_BIT_DEPTH_OFFSET + 1)
        if header.startswith(JPEG_SIGNATURE):
            file.seek(-len(JPEG_END_MARKER), os.SEEK_END)
            return file.read() == JPEG_END_MARKER
    return header.startswith(PNG_SIGNATURE) and header[-1] <= 8


@lru_cache(maxsize=2**17)
def _is_decoded_identically(path: Path, fingerprint: str) -> bool:
    """Compare the two decoders. `fingerprint` invalidates the result when the file changes."""
    expected = read_image(path)
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    return image is not None and np.array_equal(image, expected)
