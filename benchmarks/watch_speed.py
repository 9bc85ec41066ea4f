"""Measure drops and lag on 1080p RTSP at 30 frames/s, and the stream capacity at 10 frames/s.

python -m benchmarks.watch_speed IMAGE

The server and its publisher run on the same cores. Snapshots and clips are written.
"""

import sys
import threading
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import generate_panning_frames, save_results
from benchmarks.rtsp_rig import RtspPublisher, RtspServer, write_camera_clip
from dtd_yolo import Camera, Watcher

SINGLE_STREAM_SECONDS = 90
TRIAL_SECONDS = 20
# The trials are short, so they exclude the time for connecting and compiling.
WARMUP_SECONDS = 5
TRIAL_FPS = 10
MIN_TRIAL_FPS = 9.5
MAX_DROPPED_FRACTION = 0.01
MAX_LAG_MS = 150


def measure_watcher(
    watcher: Watcher, duration_seconds: float, warmup_seconds: float = 0
) -> dict[str, float]:
    statuses = watcher.statuses
    warmup_frame_counts = np.zeros(len(statuses), int)
    warmup_dropped_counts = np.zeros(len(statuses), int)

    def record_warmup_counts() -> None:
        warmup_frame_counts[:] = [status.frames for status in statuses]
        warmup_dropped_counts[:] = [status.dropped for status in statuses]

    threading.Timer(warmup_seconds, record_warmup_counts).start()
    threading.Timer(warmup_seconds + duration_seconds, watcher.stop).start()
    alarm_count = sum(event["event"] == "start" for event in watcher)

    frame_counts = np.array([status.frames for status in statuses]) - warmup_frame_counts
    dropped_counts = np.array([status.dropped for status in statuses]) - warmup_dropped_counts
    lags = []
    for status, warmup_frame_count in zip(statuses, warmup_frame_counts, strict=True):
        lags += list(status.lags)[warmup_frame_count:]
    median_lag_ms, p99_lag_ms = 1000 * np.percentile(lags, [50, 99])
    return {
        "slowest_frames_per_second": round(frame_counts.min() / duration_seconds, 1),
        "dropped_share": round(dropped_counts.sum() / (frame_counts + dropped_counts).sum(), 4),
        "median_lag_ms": round(median_lag_ms, 1),
        "p99_lag_ms": round(p99_lag_ms, 1),
        "alarms": alarm_count,
    }


def is_overloaded(metrics: dict[str, float]) -> bool:
    return (
        metrics["slowest_frames_per_second"] < MIN_TRIAL_FPS
        or metrics["p99_lag_ms"] > MAX_LAG_MS
        or metrics["dropped_share"] > MAX_DROPPED_FRACTION
    )


def main(image: Path) -> None:
    with TemporaryDirectory() as directory:
        frames = generate_panning_frames(image)
        clip = write_camera_clip(Path(directory, "sky.mp4"), frames, crf="23")
        output_directory = Path(directory, "out")
        server = RtspServer(Path(directory))
        publisher = RtspPublisher(server, clip)

        watcher = Watcher(server.get_url(), out=output_directory)
        results = {"one stream": measure_watcher(watcher, SINGLE_STREAM_SECONDS)}
        for stream_count in count(2):
            cameras = [Camera(server.get_url(), f"camera {index}") for index in range(stream_count)]
            watcher = Watcher(cameras, fps=TRIAL_FPS, out=output_directory)
            metrics = measure_watcher(watcher, TRIAL_SECONDS, WARMUP_SECONDS)
            results[f"{stream_count} streams at {TRIAL_FPS} frames/s"] = metrics
            if is_overloaded(metrics):
                break
        publisher.close()
        server.kill()
    save_results("watch_speed", results | {"streams_held": stream_count - 1})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
