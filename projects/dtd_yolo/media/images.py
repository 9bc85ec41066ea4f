"""Read, write and resize images. Every image is read as upright 8-bit BGR."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from dtd_yolo.media.contrast import convert_to_uint8
from dtd_yolo.media.frames import Frame
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import write_atomically

# This is above the 200 million pixels of the largest phone cameras.
MAX_PIXELS = 256_000_000
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM")
JPEG_SCAN_MARKER = b"\xff\xda"
JPEG_END_MARKER = b"\xff\xd9"
TIFF_THUMBNAIL_OR_MASK = 0b101
DECODING_ERRORS = (OSError, ValueError, EOFError, SyntaxError, TypeError, RuntimeError, cv2.error)

# Pillow's limit is lower, and would be reached first.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, 2 * MAX_PIXELS)


def check_size(width: int, height: int, name: object) -> None:
    """Raise a `UserError` that starts with `name` if the size exceeds `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise UserError(f"{name}: {width}×{height} is over the limit of {MAX_PIXELS:,} pixels")


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    """Read the header, and report every decoding failure in the block as a `UserError`."""
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as pil_image:
            check_size(*pil_image.size, path)
            yield pil_image
    except Image.DecompressionBombError:
        raise UserError(f"{path}: over the limit of {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{path}: damaged, or not an image in {', '.join(IMAGE_FORMATS)}") from None
    except DECODING_ERRORS as error:
        reason = getattr(error, "strerror", None) or "the image is truncated or damaged"
        raise UserError(f"{path}: {reason}") from None


def has_image_header(path: Path) -> bool:
    try:
        with _open_image(path):
            return True
    except UserError:
        return False


def read_image(path: Path) -> np.ndarray:
    """Return (H, W, 3) uint8 BGR, rotated upright by the file's orientation metadata."""
    with _open_image(path) as pil_image:
        if (frame_count := len(_list_frame_indices(pil_image))) > 1:
            raise UserError(f"{path}: has {frame_count} frames; expected a single image")
        return _decode_image(path, pil_image)


def count_image_frames(path: Path) -> int:
    with _open_image(path) as pil_image:
        return len(_list_frame_indices(pil_image))


def iter_image_frames(path: Path) -> Iterator[Frame]:
    """Yield an image, every page of a TIFF file, or every frame of an animation."""
    with _open_image(path) as pil_image:
        indices = _list_frame_indices(pil_image)
        time = 0.0
        if len(indices) == 1:
            yield Frame(0, time, _decode_image(path, pil_image))
            return
        for frame_index, page_index in enumerate(indices):
            pil_image.seek(page_index)
            check_size(*pil_image.size, path)
            yield Frame(frame_index, time, _decode_with_pillow(pil_image))
            time += pil_image.info.get("duration", 0) / 1000


def _list_frame_indices(pil_image: Image.Image) -> list[int]:
    """List the frames of a file, without previews, depth maps and masks."""
    indices = list(range(1 if pil_image.format == "MPO" else getattr(pil_image, "n_frames", 1)))
    if pil_image.format != "TIFF" or len(indices) == 1:
        return indices
    pages = []
    for index in indices:
        pil_image.seek(index)
        if not pil_image.getexif().get(ExifTags.Base.NewSubfileType, 0) & TIFF_THUMBNAIL_OR_MASK:
            pages.append(index)
    pil_image.seek(pages[0] if pages else 0)
    return pages or [0]


def _decode_image(path: Path, pil_image: Image.Image) -> np.ndarray:
    # OpenCV is faster and keeps 16-bit color, but ignores the orientation of these formats.
    if pil_image.format in ("AVIF", "WEBP") or pil_image.tell():
        return _decode_with_pillow(pil_image)
    content = path.read_bytes()
    if pil_image.format in ("JPEG", "MPO"):
        content = _terminate_jpeg(content)
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if image is None:
        raise ValueError("undecodable image")
    return _convert_to_bgr(image)


def _terminate_jpeg(jpeg: bytes) -> bytes:
    """Add the end marker that some cameras omit. Raise `EOFError` if pixel data is missing too."""
    if JPEG_SCAN_MARKER not in jpeg[jpeg.rfind(JPEG_END_MARKER) + 1 :]:
        return jpeg
    # The data is complete if further bytes do not change the image.
    pixels = Image.open(BytesIO(jpeg + JPEG_END_MARKER)).tobytes()
    padded_pixels = Image.open(BytesIO(jpeg + b"\x55\xaa" * 32 + JPEG_END_MARKER)).tobytes()
    if pixels != padded_pixels:
        raise EOFError("truncated JPEG")
    return jpeg + JPEG_END_MARKER


def _decode_with_pillow(pil_image: Image.Image) -> np.ndarray:
    upright = ImageOps.exif_transpose(pil_image)
    if upright.mode.startswith(("I", "F")):
        return _convert_to_bgr(np.asarray(upright))
    return cv2.cvtColor(np.asarray(upright.convert("RGB")), cv2.COLOR_RGB2BGR)


def _convert_to_bgr(image: np.ndarray) -> np.ndarray:
    image = convert_to_uint8(image)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image


def read_exif_orientation(path: Path) -> int:
    """Return the EXIF orientation, which is 1 for an image that is stored upright."""
    with _open_image(path) as pil_image:
        # The base class's method reads the header alone; the PNG one would decode the image.
        return Image.Image.getexif(pil_image).get(ExifTags.Base.Orientation, 1)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix.lower().replace("jfif", "jpg"), image)[1].tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    write_atomically(path, encode_image(image, path.suffix), durable=False)


def compute_fitted_size(
    width: int, height: int, input_size: tuple[int, int] | None
) -> tuple[int, int]:
    """Return the size of a frame that is scaled to fit `input_size`, in either orientation.

    The aspect ratio is kept. If `input_size` is None, the size is unchanged.

    >>> compute_fitted_size(1920, 1080, (416, 234))
    (416, 234)
    """
    if input_size is None:
        return width, height
    scale = min(max(input_size) / max(width, height), min(input_size) / min(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def fit_image(image: np.ndarray, input_size: tuple[int, int] | None) -> np.ndarray:
    """Resize `image` to its `compute_fitted_size`, or return it if that is its size."""
    height, width = image.shape[:2]
    size = compute_fitted_size(width, height, input_size)
    if size == (width, height):
        return image
    interpolation = cv2.INTER_AREA if size[0] < width else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=interpolation)
