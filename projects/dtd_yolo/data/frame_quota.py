"""The size limit of the frame cache, with LRU eviction that skips frames in use.

A process lists the frames that it uses in a lease file and holds that file's lock until it exits.
A lease whose lock can be acquired therefore belongs to a process that has ended.
"""

import math
import os
import shutil
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from dtd_yolo.utils.errors import UserError

LIMIT_VARIABLE = "DTD_FRAME_CACHE_GB"
DEFAULT_LIMIT_GB = 50
# Evicting below the limit avoids a directory scan for every new frame.
EVICTION_TARGET_RATIO = 0.9


def get_limit_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes > 0:
        raise UserError(f"{LIMIT_VARIABLE} must be a positive number of gigabytes, not {text!r}")
    return gigabytes * 1e9


@cache
def _acquire_lease(lease_directory: Path, process_id: int) -> BaseFileLock:
    """Lock a new lease. The memoized reference keeps the lock held until the process exits."""
    lock = FileLock(lease_directory / f"{process_id}-{uuid.uuid4().hex}.lock", thread_local=False)
    lock.acquire()
    return lock


class FrameQuota:
    """The disk usage of the frames in `root`, which has one directory per video."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lease_directory = root.with_name(f"{root.name}-leases")
        self._limit_bytes = get_limit_bytes()
        self._used_bytes = 0
        self._thread_lock = threading.Lock()

    def _lock_cache(self) -> BaseFileLock:
        return FileLock(self._root.with_suffix(".lock"))

    def lease_files(self, files: Iterable[Path]) -> None:
        """Protect `files` from eviction until this process exits, then enforce the limit."""
        names = [(path.parent.name, path.name) for path in files]
        self._lease_directory.mkdir(parents=True, exist_ok=True)
        with self._lock_cache():
            lock = _acquire_lease(self._lease_directory, os.getpid())
            with Path(lock.lock_file).with_suffix(".txt").open("a") as lease_file:
                lease_file.writelines(f"{directory}/{name}\n" for directory, name in names)
            for directory in {directory for directory, _ in names}:
                (self._root / directory).mkdir(parents=True, exist_ok=True)
                os.utime(self._root / directory)
            self._used_bytes = self._evict_frames(0)

    def reserve_bytes(self, byte_count: int) -> None:
        """Account for a new frame, evicting others if needed. Raise if it cannot fit."""
        with self._thread_lock:
            if self._used_bytes + byte_count > self._limit_bytes:
                with self._lock_cache():
                    self._used_bytes = self._evict_frames(byte_count)
            if self._used_bytes + byte_count > self._limit_bytes:
                raise UserError(
                    f"the video frames in use exceed the {self._limit_bytes / 1e9:g} GB limit of"
                    f" {self._root}; use fewer with --frame-step, or raise {LIMIT_VARIABLE}"
                )
            self._used_bytes += byte_count

    def _read_leases(self) -> dict[str, set[str]]:
        """Return the leased file names by directory name, and delete expired leases."""
        leased_names = defaultdict(set)
        for lease_file in self._lease_directory.glob("*.txt"):
            try:
                with FileLock(lease_file.with_suffix(".lock"), timeout=0):
                    lease_file.unlink()
                lease_file.with_suffix(".lock").unlink(missing_ok=True)
            except Timeout:
                for line in lease_file.read_text().splitlines():
                    directory, _, name = line.partition("/")
                    leased_names[directory].add(name)
        return leased_names

    def _evict_frames(self, required_bytes: int) -> int:
        """Evict unleased frames if `required_bytes` more would not fit. Return the bytes in use."""
        leased_names = self._read_leases()
        directories = sorted(filter(Path.is_dir, self._root.glob("*")), key=os.path.getmtime)
        sizes_by_directory = {
            directory: {path.name: path.stat().st_size for path in directory.glob("[0-9]*.jpg")}
            for directory in directories
        }
        used_bytes = sum(sum(size_by_name.values()) for size_by_name in sizes_by_directory.values())
        if used_bytes + required_bytes <= self._limit_bytes:
            return used_bytes
        for directory, size_by_name in sizes_by_directory.items():
            if used_bytes + required_bytes <= EVICTION_TARGET_RATIO * self._limit_bytes:
                break
            for name in size_by_name.keys() - leased_names.get(directory.name, set()):
                (directory / name).unlink(missing_ok=True)
                used_bytes -= size_by_name[name]
            if directory.name not in leased_names:
                shutil.rmtree(directory, ignore_errors=True)
        return used_bytes
