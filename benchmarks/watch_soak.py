"""Run `dtd watch` for 30 minutes, while its server is killed, stalled and changes resolution.

python -m benchmarks.watch_soak IMAGE [--minutes 30] [--faults 20] [--model FILE]

The recovery time runs from when the server has the stream again to the `recovered` event.
"""

import argparse
import json
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from benchmarks.common import generate_panning_frames, save_results
from benchmarks.rtsp_rig import RtspPublisher, RtspServer, write_camera_clip

FRAME_SIZES = ((1920, 1080), (1280, 720))
FAULT_TYPES = ("killed", "stalled", "resized")
OUTAGE_SECONDS_RANGE = (4, 15)
MIN_RECOVERY_WAIT_SECONDS = 8
EXIT_TIMEOUT_SECONDS = 60


class WatchProcess:
    """Run `dtd watch`, and collect its events with their monotonic `received_at` times."""

    def __init__(self, url: str, output_directory: Path, model: str | None) -> None:
        command = [sys.executable, "-m", "dtd_yolo", "watch", url, "--json"]
        command += ["--out", str(output_directory)]
        if model:
            command += ["--model", model]
        self.events: list[dict] = []
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self._reader_thread = threading.Thread(target=self._read_events)
        self._reader_thread.start()

    def get_resident_megabytes(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return round(int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024)

    def get_last_recovery_time(self) -> float:
        times = [event["received_at"] for event in self.events if event["event"] == "recovered"]
        return max(times, default=0.0)

    def terminate(self) -> int:
        """Stop the process, and return its exit status."""
        self._process.terminate()
        self._reader_thread.join(EXIT_TIMEOUT_SECONDS)
        return self._process.wait(EXIT_TIMEOUT_SECONDS)

    def _read_events(self) -> None:
        for line in self._process.stdout:
            self.events.append(json.loads(line) | {"received_at": time.monotonic()})


def inject_fault(
    fault: str,
    server: RtspServer,
    publisher: RtspPublisher,
    clips: list[Path],
    outage_seconds: float,
) -> None:
    """Cause `fault`, and return when the server is running again."""
    if fault == "resized":
        publisher.clip = next(clip for clip in clips if clip != publisher.clip)
    elif fault == "killed":
        server.kill()
        time.sleep(outage_seconds)
        server.start()
    else:
        server.stall()
        time.sleep(outage_seconds)
        server.resume()


def is_playable(path: Path) -> bool:
    with av.open(path) as container:
        return sum(1 for _ in container.decode(video=0)) > 0


def main(image: Path, minutes: float, fault_count: int, model: str | None) -> None:
    with TemporaryDirectory() as directory:
        clips = []
        for size in FRAME_SIZES:
            frames = generate_panning_frames(image, size)
            clips.append(write_camera_clip(Path(directory, f"{size[0]}.mp4"), frames, crf="23"))
        output_directory = Path(directory, "out")
        server = RtspServer(Path(directory))
        publisher = RtspPublisher(server, clips[0])
        process = WatchProcess(server.get_url(), output_directory, model)

        rng = np.random.default_rng(0)
        start_time = time.monotonic()
        fault_results = []
        for index, fault in enumerate(islice(cycle(FAULT_TYPES), fault_count)):
            period_seconds = 60 * minutes / fault_count
            time.sleep(max(0, start_time + (index + 0.3) * period_seconds - time.monotonic()))
            inject_fault(fault, server, publisher, clips, rng.uniform(*OUTAGE_SECONDS_RANGE))
            restart_time = time.monotonic()
            period_end_time = start_time + (index + 1) * period_seconds
            time.sleep(max(MIN_RECOVERY_WAIT_SECONDS, period_end_time - restart_time))

            stream_available_time = max(restart_time, publisher.connected_at)
            recovery_time = process.get_last_recovery_time()
            recovery_seconds = round(recovery_time - stream_available_time, 2)
            fault_results.append(
                {
                    "fault": fault,
                    "recovery_seconds": recovery_seconds if recovery_time > restart_time else None,
                    "mb": process.get_resident_megabytes(),
                }
            )
            print(fault_results[-1], file=sys.stderr)

        exit_status = process.terminate()
        publisher.close()
        server.kill()
        playable_flags = [is_playable(path) for path in output_directory.rglob("*.mp4")]
    results = {
        "minutes": round((time.monotonic() - start_time) / 60, 1),
        "exit_status": exit_status,
        "events": Counter(event["event"] for event in process.events),
        "playable_clips": f"{sum(playable_flags)} of {len(playable_flags)}",
        "faults": fault_results,
    }
    save_results("watch_soak", results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("image", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--faults", type=int, default=20, dest="fault_count")
    parser.add_argument("--model")
    main(**vars(parser.parse_args()))
