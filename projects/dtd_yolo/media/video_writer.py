"""Write H.264 video with real timestamps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from dtd_yolo.utils.fileio import replace_atomically

TIME_BASE = Fraction(1, 90_000)
# The MP4 is fragmented until it is closed, so that it is playable if the process is killed.
IN_PLACE_OPTIONS = {"movflags": "hybrid_fragmented", "frag_duration": "1000000"}


@contextmanager
def open_h264_writer(
    path: Path,
    width: int,
    height: int,
    frame_rate: Fraction,
    sample_aspect_ratio: Fraction = Fraction(1),
    in_place: bool = False,
) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yield a function that takes each BGR frame and its time in seconds.

    The file appears when it is complete. With `in_place`, it grows at `path` instead.
    """
    import av

    # The size must be even, because the chroma planes are subsampled by 2.
    size = (width + width % 2, height + height % 2)
    container_options = IN_PLACE_OPTIONS | {"flush_packets": "1"} if in_place else {}
    with (
        nullcontext(path) if in_place else replace_atomically(path) as output_path,
        av.open(f"file:{output_path}", "w", container_options=container_options) as container,
    ):
        options = {"preset": "superfast", "crf": "20"}
        stream = container.add_stream("libx264", frame_rate.limit_denominator(1001), options)
        stream.cctx.width, stream.cctx.height = size
        stream.cctx.pix_fmt = "yuv420p"
        stream.time_base = TIME_BASE
        stream.cctx.time_base = TIME_BASE
        stream.cctx.sample_aspect_ratio = sample_aspect_ratio
        stream.cctx.colorspace = 6  # BT.601, which OpenCV converts to.
        last_pts = -1

        def write_frame(image: np.ndarray, time: float) -> None:
            nonlocal last_pts
            if image.shape[1::-1] != size:
                image = cv2.resize(image, size)
            planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")  # type: ignore[arg-type]
            last_pts = max(last_pts + 1, round(time / TIME_BASE))
            frame.pts = last_pts
            frame.time_base = TIME_BASE
            container.mux(stream.encode(frame))

        yield write_frame
        container.mux(stream.encode())
