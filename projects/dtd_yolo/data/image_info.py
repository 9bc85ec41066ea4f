"""The size, orientation and thumbnail of each image, cached until its file changes."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2

from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.media.images import read_exif_orientation, read_image
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import get_cache_directory
from dtd_yolo.utils.progress import map_with_progress

THUMBNAIL_SIZE = 16
THUMBNAIL_OVERSAMPLING = 16
ROWS_PER_COMMIT = 2000
CACHE_FILE_NAME = "image-info-1.sqlite"
CREATE_TABLE_QUERY = """
    CREATE TABLE IF NOT EXISTS images
    (path PRIMARY KEY, fingerprint, width, height, orientation, thumbnail)
"""
SELECT_QUERY = """
    SELECT width, height, orientation, thumbnail FROM images WHERE path = ? AND fingerprint = ?
"""
REPLACE_QUERY = "REPLACE INTO images VALUES (?, ?, ?, ?, ?, ?)"


class ImageInfo(NamedTuple):
    """The upright size, the EXIF orientation, and the pixels of a grayscale thumbnail."""

    width: int
    height: int
    orientation: int
    thumbnail: bytes

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


def load_image_infos(paths: Iterable[Path], log: ValidationLog) -> dict[Path, ImageInfo]:
    """Return the info of each absolute path in `paths`. Log and omit unreadable images."""
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    cache_file = get_cache_directory() / CACHE_FILE_NAME
    try:
        with closing(sqlite3.connect(cache_file, timeout=60)) as connection:
            return _load_with_cache(connection, paths, log)
    except sqlite3.Error as error:
        raise UserError(
            f"{cache_file}: {error}; delete it, or set DTD_CACHE to another directory"
        ) from None


def _load_with_cache(
    connection: sqlite3.Connection, paths: Iterable[Path], log: ValidationLog
) -> dict[Path, ImageInfo]:
    connection.execute(CREATE_TABLE_QUERY)
    image_infos = {}
    missing_keys = {}
    for path in dict.fromkeys(paths):
        key = _get_cache_key(path)
        if row := connection.execute(SELECT_QUERY, key).fetchone():
            image_infos[path] = ImageInfo(*row)
        else:
            missing_keys[path] = key

    pending_rows = []
    results = map_with_progress(_read_image_info, list(missing_keys), "Checking images")
    for count, (result, path) in enumerate(zip(results, missing_keys, strict=True), 1):
        if isinstance(result, UserError):
            log.add("unreadable image, left out", result)
        else:
            image_infos[path] = result
            pending_rows.append((*missing_keys[path], *result))
        if count % ROWS_PER_COMMIT == 0 or count == len(missing_keys):
            with connection:
                connection.executemany(REPLACE_QUERY, pending_rows)
            pending_rows.clear()
    return image_infos


def _get_cache_key(path: Path) -> tuple[bytes, str]:
    # `get_file_fingerprint` also resolves links, which would slow a cached load by a third.
    try:
        status = path.stat()
        fingerprint = str((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:
        fingerprint = ""  # Decoding the image reports the error.
    return os.fsencode(path), fingerprint


def _read_image_info(path: Path) -> ImageInfo | UserError:
    """Decode an image. Return the error instead of raising it, so that other images continue."""
    try:
        image = read_image(path)
    except UserError as error:
        return error
    height, width = image.shape[:2]
    # Area interpolation is several times faster at an integer scale factor.
    oversampled_size = THUMBNAIL_SIZE * THUMBNAIL_OVERSAMPLING
    grayscale = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    grayscale = cv2.resize(grayscale, (oversampled_size, oversampled_size))
    thumbnail = cv2.resize(
        grayscale, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA
    )
    return ImageInfo(width, height, read_exif_orientation(path), thumbnail.tobytes())
