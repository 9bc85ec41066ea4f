"""Shared by the benchmark scripts: timed commands, test video, and result files."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dtd_yolo.analysis.latency import get_cpu_name
from dtd_yolo.media.images import read_image
from dtd_yolo.utils.fileio import write_atomically

RESULTS_DIRECTORY = Path(__file__).parent / "results"
TOOLS_DIRECTORY = Path(__file__).parents[1] / "tools"
DTD_COMMAND = (sys.executable, "-m", "dtd_yolo")
CLIP_FRAMES = 250
# A process inherits its parent's peak RSS, so this small intermediate process is the parent.
PEAK_RSS_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def generate_panning_frames(
    image_path: Path, size: tuple[int, int] = (1920, 1080)
) -> Iterator[np.ndarray]:
    """Yield `CLIP_FRAMES` frames of a camera that pans over the image along a closed path."""
    enlarged_image = cv2.resize(read_image(image_path), [round(1.15 * side) for side in size])
    for angle in np.linspace(0, 2 * np.pi, CLIP_FRAMES, endpoint=False):
        offset = (np.sin([angle, 2 * angle]) + 1) * size * -0.07
        yield cv2.warpAffine(enlarged_image, np.column_stack([np.eye(2), offset]), size)


def run_command(*arguments: object) -> dict[str, float]:
    """Run a command in a new process, and return its wall time and peak memory."""
    command = [sys.executable, "-c", PEAK_RSS_SCRIPT, *map(str, arguments)]
    start_time = time.perf_counter()
    peak_kilobytes = int(subprocess.check_output(command))
    seconds = time.perf_counter() - start_time
    return {"seconds": round(seconds, 2), "peak_mb": round(peak_kilobytes / 1024)}


def run_dtd(*arguments: object) -> dict[str, float]:
    return run_command(*DTD_COMMAND, *arguments)


def read_dtd_report(*arguments: object) -> dict[str, Any]:
    """Run a `dtd` command with `--json`, and return the object that it prints."""
    return json.loads(subprocess.check_output([*DTD_COMMAND, *map(str, arguments), "--json"]))


def evaluate_model(model_path: Path, data_directory: str, *options: str) -> dict[str, Any]:
    return read_dtd_report("test", model_path, "--data", data_directory, *options)


def save_results(name: str, results: dict[str, Any]) -> None:
    """Print `results` with the CPU and library versions, and write them to `results/NAME.json`."""
    versions = {library: version(library) for library in ("torch", "openvino", "onnxruntime")}
    text = json.dumps({"machine": {"cpu": get_cpu_name(), **versions}, **results}, indent=1)
    write_atomically(RESULTS_DIRECTORY / f"{name}.json", text + "\n")
    print(text)
