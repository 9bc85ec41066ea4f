"""Read a local camera."""

from functools import partial

import cv2
import numpy as np

from dtd_yolo.media.live.decoding import LiveFrame, LiveFrames
from dtd_yolo.media.live.failures import StreamError

LOG_LEVEL_SILENT = 0


def iter_device_frames(device: str) -> LiveFrames:
    """Yield the frames of `device`, which is a camera's index or path."""
    # Each retry would log a warning. OpenCV 4.13 moved this function to `cv2.utils.logging`.
    getattr(cv2.utils, "logging", cv2).setLogLevel(LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(int(device) if device.isdecimal() else device)
    try:
        # A driver defaults to its smallest size, and gives the nearest to the one requested.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1920)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 1080)
        while (image := capture.read()[1]) is not None:
            luma = cv2.cvtColor(image[::2], cv2.COLOR_BGR2GRAY)
            yield LiveFrame(partial(np.asarray, image), luma)
    finally:
        capture.release()
    raise StreamError("the camera gives no frames")
