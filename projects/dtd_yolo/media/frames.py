"""Convert decoded frames to upright 8-bit BGR."""

import struct
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import cv2
import numpy as np

from dtd_yolo.media.contrast import convert_to_uint8
from dtd_yolo.utils.errors import UserError

# Color video of up to this depth is graded for display. Deeper or gray video is sensor data.
MAX_DISPLAY_BITS = 12


@dataclass(frozen=True)
class Frame:
    """Hold one upright BGR image of a file or stream.

    Attributes:
        time: seconds from the first frame.
        sample_aspect_ratio: the displayed width of a pixel, divided by its height.
    """

    index: int
    time: float
    image: np.ndarray
    sample_aspect_ratio: Fraction = Fraction(1)


class FrameConverter:
    """Convert one stream's PyAV frames to upright (H, W, 3) uint8 BGR, reusing its scaler.

    Attributes:
        is_transposed: whether the display matrix of the last frame swapped width and height.
    """

    def __init__(self) -> None:
        from av.video.reformatter import VideoReformatter

        self._reformatter = VideoReformatter()
        self.is_transposed = False

    def __call__(self, frame: Any) -> np.ndarray:
        image = convert_to_uint8(self._convert_pixel_format(frame))
        if image.ndim == 2:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
        return np.ascontiguousarray(self._apply_display_matrix(image, frame))

    def _convert_pixel_format(self, frame: Any) -> np.ndarray:
        import av

        components = frame.format.components
        pixel_format = "bgr24"
        if len(components) < 3 and components[0].bits > 8:
            pixel_format = "grayf32le" if components[0].bits > 16 else "gray16le"
        elif components[0].bits > MAX_DISPLAY_BITS:
            pixel_format = "bgr48le"
        try:
            return self._reformatter.reformat(frame, format=pixel_format).to_ndarray()
        except av.FFmpegError:
            raise UserError(
                f"cannot convert pixel format {frame.format.name} with color space"
                f" {frame.colorspace} to BGR; transcode the video to BT.709"
            ) from None

    def _apply_display_matrix(self, image: np.ndarray, frame: Any) -> np.ndarray:
        from av.sidedata.sidedata import SideDataContainer

        # `frame.side_data` would create a reference cycle, which delays freeing the pixels.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is None:
            return image
        # The displayed position of (x, y) is (xx * x + yx * y, xy * x + yy * y).
        xx, xy, _, yx, yy = struct.unpack_from("5i", bytes(matrix))
        self.is_transposed = abs(xy) > abs(xx)
        if self.is_transposed:
            image = image.swapaxes(0, 1)
        x_scale = yx if self.is_transposed else xx
        y_scale = xy if self.is_transposed else yy
        return image[:: -1 if y_scale < 0 else 1, :: -1 if x_scale < 0 else 1]
