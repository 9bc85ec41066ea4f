"""Interleaved latency measurement, and the name of the CPU that it runs on."""

import platform
import re
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from dtd_yolo.utils.concurrency import get_cpu_count

Key = TypeVar("Key", bound=Hashable)
# Long enough for the previous function's worker threads to stop spin-waiting.
DEFAULT_DELAY_SECONDS = 0.15


def measure_latencies(
    functions: Mapping[Key, Callable[[], Any]],
    num_rounds: int = 5,
    round_seconds: float = 0.3,
    delay_seconds: float = DEFAULT_DELAY_SECONDS,
) -> dict[Key, float]:
    """Return each function's median latency in milliseconds.

    The functions run round-robin, so that background load affects all of them equally. In every
    round a function waits for `delay_seconds`, is called once to warm up, and is then timed for
    `round_seconds`.
    """
    durations: dict[Key, list[float]] = {key: [] for key in functions}
    for _ in range(num_rounds):
        for key, function in functions.items():
            time.sleep(delay_seconds)
            function()
            start_time = time.perf_counter()
            deadline = start_time + round_seconds
            while start_time < deadline:
                function()
                end_time = time.perf_counter()
                durations[key].append(end_time - start_time)
                start_time = end_time
    return {key: round(1000 * float(np.median(seconds)), 3) for key, seconds in durations.items()}


def cycle_frames(
    detect: Callable[[np.ndarray], Any], frames: Iterable[np.ndarray]
) -> Callable[[], Any]:
    """Return a function that calls `detect` on the next of `frames`, restarting after the last."""
    return partial(next, map(detect, cycle(frames)))


def get_cpu_name() -> str:
    """Return the CPU's model name and the number of usable cores."""
    cpuinfo_path = Path("/proc/cpuinfo")
    cpuinfo = cpuinfo_path.read_text() if cpuinfo_path.exists() else ""
    match = re.search(r"^model name\s*: (.*)$", cpuinfo, re.MULTILINE)
    return f"{match[1] if match else platform.machine()}, {get_cpu_count()} cores"
