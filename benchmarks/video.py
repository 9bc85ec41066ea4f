"""`dtd detect` on 1080p H.264, against the bound that decoding and inference alone set.

python -m benchmarks.video IMAGE
"""

import sys
import time
from fractions import Fraction
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from benchmarks.common import CLIP_FRAMES, generate_panning_frames, run_dtd, save_results
from dtd_yolo import Detector
from dtd_yolo.analysis.latency import measure_latencies
from dtd_yolo.media.images import write_image
from dtd_yolo.media.video import VideoReader
from dtd_yolo.media.video_writer import open_h264_writer

FRAME_RATE = 30
SHORT_VIDEO_FRAMES = 1000
LONG_VIDEO_FRAMES = 10_000


def loop_clip(clip_path: Path, num_frames: int) -> Path:
    """Repeat the clip's packets up to `num_frames`, and return the new video's path."""
    output_path = clip_path.with_stem(str(num_frames))
    with av.open(output_path, "w") as output:
        for repetition in range(num_frames // CLIP_FRAMES):
            with av.open(clip_path) as source:
                if repetition == 0:
                    stream = output.add_stream_from_template(source.streams.video[0])
                for packet in source.demux():
                    if packet.dts is not None:
                        offset = round(repetition * CLIP_FRAMES / FRAME_RATE / packet.time_base)
                        packet.pts += offset
                        packet.dts += offset
                        packet.stream = stream
                        output.mux(packet)
    return output_path


def measure_decoding(video_path: Path, num_frames: int) -> tuple[float, np.ndarray]:
    """Return the milliseconds of decoding per frame, and the last frame."""
    start_time = time.perf_counter()
    for frame in VideoReader(video_path):
        image = frame.image
    return 1000 * (time.perf_counter() - start_time) / num_frames, image


def measure_detect_command(num_frames: int, *arguments: object) -> dict[str, float]:
    cost = run_dtd("detect", *arguments)
    return cost | {"frames_per_second": round(num_frames / cost["seconds"], 1)}


def main(image_path: Path) -> None:
    with TemporaryDirectory() as directory:
        clip_path = Path(directory, "clip.mp4")
        with open_h264_writer(clip_path, 1920, 1080, Fraction(FRAME_RATE)) as write_frame:
            for index, image in enumerate(generate_panning_frames(image_path)):
                write_frame(image, index / FRAME_RATE)
        short_video = loop_clip(clip_path, SHORT_VIDEO_FRAMES)
        long_video = loop_clip(clip_path, LONG_VIDEO_FRAMES)

        decode_ms, last_frame = measure_decoding(short_video, SHORT_VIDEO_FRAMES)
        (inference_ms,) = measure_latencies({"inference": partial(Detector(), last_frame)}).values()
        frame_path = Path(directory, "frame.jpg")
        write_image(frame_path, last_frame)
        bits_per_frame = 8 * clip_path.stat().st_size / CLIP_FRAMES
        results = {
            "megabits_per_second": round(bits_per_frame * FRAME_RATE / 1e6, 1),
            "bare_decode_ms": round(decode_ms, 2),
            "bare_inference_ms": inference_ms,
            "bare_frames_per_second": round(1000 / (decode_ms + inference_ms), 1),
            "one image, cold start": run_dtd("detect", frame_path),
            f"{SHORT_VIDEO_FRAMES} frames": measure_detect_command(
                SHORT_VIDEO_FRAMES, short_video, "--json"
            ),
            f"{LONG_VIDEO_FRAMES} frames": measure_detect_command(
                LONG_VIDEO_FRAMES, long_video, "--json"
            ),
            f"{SHORT_VIDEO_FRAMES} frames, annotated video": measure_detect_command(
                SHORT_VIDEO_FRAMES, short_video, "--out", Path(directory, "output")
            ),
        }
    save_results("video", results)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
