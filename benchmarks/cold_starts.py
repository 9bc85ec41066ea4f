"""Start `dtd detect` and `dtd watch` many times beside a busy process, and count the hangs.

python -m benchmarks.cold_starts [--count 300] [--commands detect watch]

`detect` reads a directory of four 1080p images. `watch` reads three RTSP cameras, and is stopped
once each has raised an alarm. The images are generated: only the start and the exit are measured.
"""

import argparse
import json
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import save_results
from benchmarks.rtsp_rig import RtspPublisher, RtspServer, write_camera_clip
from dtd_yolo import Detector
from dtd_yolo.data.synthetic import draw_scene
from dtd_yolo.media.images import write_image

TIMEOUT_SECONDS = 90
CAMERA_COUNT = 3
MIN_ALARM_SCORE = 0.83


def run_command(arguments: list[str], alarm_count: int) -> str:
    """Return "ok", "failed" or "hung". SIGTERM is sent once `alarm_count` sources have alarmed."""
    command = [sys.executable, "-m", "dtd_yolo", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        (watchdog := threading.Timer(TIMEOUT_SECONDS, process.kill)).start()
        alarmed_sources = set()
        for record in map(json.loads, process.stdout):
            if record.get("event") == "start" and len(alarmed_sources) < alarm_count:
                alarmed_sources.add(record["source"])
                if len(alarmed_sources) == alarm_count:
                    process.terminate()
    has_timed_out = watchdog.finished.is_set()
    watchdog.cancel()
    return "hung" if has_timed_out else "failed" if process.returncode else "ok"


def prepare_detect(directory: Path, _: ExitStack) -> tuple[list[str], int]:
    for seed in range(4):
        image, _boxes = draw_scene(1920, 1080, np.random.default_rng(seed))
        write_image(directory / "images" / f"{seed}.jpg", image)
    return ["detect", str(directory / "images")], 0


def prepare_watch(directory: Path, stack: ExitStack) -> tuple[list[str], int]:
    scenes = (draw_scene(320, 240, np.random.default_rng(seed))[0] for seed in range(1000))
    detector = Detector(score_thr=MIN_ALARM_SCORE)
    scene = next(scene for scene in scenes if "drone" in detector(scene).labels)
    frames = [np.roll(scene, index % 2, axis=1) for index in range(30)]
    clip = write_camera_clip(directory / "camera.mp4", frames, g="5")
    stack.callback((server := RtspServer(directory)).kill)
    stack.callback(RtspPublisher(server, clip).close)
    urls = [f"{server.get_url()}?channel={index}" for index in range(CAMERA_COUNT)]
    return ["watch", *urls], CAMERA_COUNT


def main() -> int:
    commands = {"detect": prepare_detect, "watch": prepare_watch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--commands", nargs="+", choices=commands, default=list(commands))
    args = parser.parse_args()
    results = {}
    with TemporaryDirectory() as directory, ExitStack() as stack:
        stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for name in args.commands:
            arguments, alarm_count = commands[name](Path(directory), stack)
            outcomes, durations = Counter(ok=0, failed=0, hung=0), []
            for _ in range(args.count):
                start_time = time.monotonic()
                outcomes[run_command(arguments, alarm_count)] += 1
                durations.append(time.monotonic() - start_time)
                print(name, dict(outcomes), file=sys.stderr)
            results[name] = {**outcomes, "median_seconds": round(statistics.median(durations), 1)}
    save_results("cold_starts", results)
    return int(any(result["ok"] < args.count for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
