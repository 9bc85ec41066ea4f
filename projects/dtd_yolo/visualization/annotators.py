"""Draw boxes and magnified insets, so that even an 8 px object is visible."""

from collections.abc import Sequence

import cv2
import numpy as np

from dtd_yolo.structures.bbox import get_box_centers, get_box_sizes

Color = tuple[int, int, int]
PALETTE: tuple[Color, ...] = (
    (40, 40, 255),
    (0, 190, 255),
    (255, 140, 0),
    (220, 0, 220),
    (255, 255, 0),
)
GROUND_TRUTH_COLOR: Color = (60, 200, 60)
WHITE: Color = (255, 255, 255)
MAX_INSETS = 3
# In pixels: the side of an inset, and the side of the image region that it magnifies.
MIN_INSET_SIZE = 32
MIN_INSET_REGION_SIZE = 24
FONT = cv2.FONT_HERSHEY_SIMPLEX


def format_class_name(name: str, class_index: int) -> str:
    """Return a caption for a class. The built-in fonts only cover ASCII reliably.

    >>> format_class_name("drone", 0), format_class_name("无人机", 2)
    ('drone', 'class 2')
    """
    return name if name.isascii() and name.isprintable() else f"class {class_index}"


def draw_outline(image: np.ndarray, box: np.ndarray, color: Color, thickness: int = 1) -> None:
    """Draw just outside the box, so that none of the object is covered."""
    left, top, right, bottom = box.round().astype(int).tolist()
    cv2.rectangle(image, (left - 1, top - 1), (right, bottom), color, thickness)


def render_inset(
    image: np.ndarray,
    box: np.ndarray,
    inset_size: int,
    outlines: Sequence[tuple[np.ndarray, Color]] = (),
) -> np.ndarray:
    """Return a square magnification of `image` around `box`, `inset_size` pixels wide.

    `outlines` are boxes, in the pixels of `image`, to draw on it with their colors.
    """
    scale = inset_size / max(MIN_INSET_REGION_SIZE, 2 * float(get_box_sizes(box).max()))
    offset = inset_size / 2 - get_box_centers(box) * scale
    # OpenCV's coordinates refer to pixel centers, and box coordinates to pixel corners.
    transform = np.column_stack([scale * np.eye(2), offset + (scale - 1) / 2])
    inset = cv2.warpAffine(image, transform, (inset_size, inset_size), flags=cv2.INTER_CUBIC)
    for outline_box, color in outlines:
        draw_outline(inset, outline_box * scale + np.tile(offset, 2), color)
    return inset


def draw_annotations(
    image: np.ndarray,
    boxes: np.ndarray,
    captions: Sequence[str],
    colors: Sequence[Color],
    original_image: np.ndarray | None = None,
) -> np.ndarray:
    """Return a copy of `image` with captioned boxes, and insets of the first few small boxes.

    If there are no boxes, `image` itself is returned.

    Args:
        boxes: (N, 4), in the pixels of `image`.
        original_image: the source of the insets, if `image` is a downscaled copy of it.
    """
    if not len(boxes):
        return image
    canvas = image.copy()
    height, width = image.shape[:2]
    line_width = max(1, round(min(height, width) / 600))
    for box, caption, color in zip(boxes, captions, colors, strict=True):
        _draw_captioned_box(canvas, box, caption, color, line_width)

    inset_size = min(height, width) // 5
    if inset_size < MIN_INSET_SIZE:
        return canvas
    source_image = image if original_image is None else original_image
    small_box_indices = np.flatnonzero(get_box_sizes(boxes).max(1) < inset_size / 3)[:MAX_INSETS]
    positions = _find_inset_positions(boxes, width, height, inset_size)
    for index, (x, y) in zip(small_box_indices, positions, strict=False):
        box = boxes[index] * source_image.shape[1] / width
        color = colors[index]
        inset = render_inset(source_image, box, inset_size, [(box, color)])
        _draw_caption(inset, captions[index], (0, inset_size), color, 0.25 + 0.15 * line_width)
        cv2.rectangle(inset, (0, 0), (inset_size - 1, inset_size - 1), color, 2 * line_width)
        canvas[y : y + inset_size, x : x + inset_size] = inset
    return canvas


def _draw_captioned_box(
    image: np.ndarray, box: np.ndarray, caption: str, color: Color, line_width: int
) -> None:
    margin = 2 * line_width
    padded_box = box + margin * np.array([-1, -1, 1, 1])
    draw_outline(image, padded_box, color, line_width)
    left, top, _, bottom = padded_box
    # At the image's top edge, the caption is drawn below the box, where it hides no object.
    caption_height = 12 + 10 * line_width
    caption_bottom = top - margin if top > caption_height else bottom + caption_height
    font_scale = 0.3 + 0.15 * line_width
    _draw_caption(image, caption, (round(left), round(caption_bottom)), color, font_scale)


def _draw_caption(
    image: np.ndarray, text: str, bottom_left: tuple[int, int], color: Color, font_scale: float
) -> None:
    """Draw white text on a `color` background at `bottom_left`, shifted to fit in the image."""
    (text_width, text_height), _ = cv2.getTextSize(text, FONT, font_scale, 1)
    width = text_width + 4
    height = text_height + 6
    left = max(0, min(bottom_left[0], image.shape[1] - width))
    bottom = max(bottom_left[1], height)
    cv2.rectangle(image, (left, bottom - height), (left + width, bottom), color, cv2.FILLED)
    cv2.putText(image, text, (left + 2, bottom - 4), FONT, font_scale, WHITE, 1, cv2.LINE_AA)


def _find_inset_positions(
    boxes: np.ndarray, width: int, height: int, inset_size: int
) -> list[tuple[int, int]]:
    """Return the top-left corners, along the bottom and top edges, at which no box is covered."""
    positions = []
    for y in (height - inset_size, 0):
        for x in (0, width - inset_size, inset_size, width - 2 * inset_size):
            overlaps = (boxes[:, 2:] > (x, y)) & (boxes[:, :2] < (x + inset_size, y + inset_size))
            if not overlaps.all(1).any():
                positions.append((x, y))
    return positions
