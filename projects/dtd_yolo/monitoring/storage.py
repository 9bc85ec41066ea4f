"""Store alarm images and clips in a directory with a size limit."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from dtd_yolo.structures.alarm_files import ALARM_FILE_SUFFIXES
from dtd_yolo.utils.log import logger
from dtd_yolo.utils.naming import make_unique_name

MAX_TITLE_BYTES = 80
# The queue holds this many clips, plus one per live camera. Each keeps its frames in memory.
EXTRA_QUEUED_CLIPS = 5
_SUFFIX_PATTERN = "|".join(map(re.escape, ALARM_FILE_SUFFIXES.values()))
_ALARM_FILE_NAME = re.compile(rf".+_track\d+(-\d+)?({_SUFFIX_PATTERN})")

FileWriter = Callable[[Path], None]


class RecordingStorage:
    """Write alarm files, and delete the oldest when their total size exceeds `max_bytes`.

    A file whose name does not match an alarm file's is neither counted nor deleted.
    """

    def __init__(self, directory: Path, max_bytes: float, live_camera_count: int = 1) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._max_bytes = max_bytes
        # Ordered from oldest to newest.
        self._file_sizes = {path: path.stat().st_size for path in _list_alarm_files(directory)}
        self._file_sizes_lock = threading.Lock()
        self._queue_semaphore = threading.Semaphore(live_camera_count + EXTRA_QUEUED_CLIPS)
        self._clip_executor = ThreadPoolExecutor(1)

    def allocate_paths(self, title: str, track_number: int) -> dict[str, Path]:
        """Return unused paths with a common stem, for the keys of `ALARM_FILE_SUFFIXES`."""

        def is_used(stem: str) -> bool:
            return any(path.exists() for path in self._get_paths(stem).values())

        stem = make_unique_name(f"{_sanitize_title(title)}_track{track_number}", is_used)
        return self._get_paths(stem)

    def save_file(self, path: Path, write_file: FileWriter) -> bool:
        """Call `write_file(path)`, and return whether it succeeded. An `OSError` is only logged."""
        try:
            write_file(path)
            with self._file_sizes_lock:
                self._file_sizes[path] = path.stat().st_size
                self._evict_oldest_files()
        except OSError as error:
            logger.warning("%s could not be saved: %s", path, error.strerror)
            return False
        return True

    def queue_clip(self, path: Path, write_file: FileWriter, blocking: bool) -> None:
        """Save a clip in the background. If the queue is full, wait if `blocking`, or discard."""
        if self._queue_semaphore.acquire(blocking):
            future = self._clip_executor.submit(self.save_file, path, write_file)
            future.add_done_callback(self._handle_finished_clip)
        else:
            logger.warning("%s was not saved: the queue of clips to write is full", path)

    def close(self) -> None:
        """Wait until every queued clip is written."""
        self._clip_executor.shutdown()

    def _get_paths(self, stem: str) -> dict[str, Path]:
        return {
            key: self._directory / (stem + suffix) for key, suffix in ALARM_FILE_SUFFIXES.items()
        }

    def _handle_finished_clip(self, future: Future[bool]) -> None:
        self._queue_semaphore.release()
        if error := future.exception():
            logger.warning("a clip could not be encoded: %s", error)

    def _evict_oldest_files(self) -> None:
        if sum(self._file_sizes.values()) <= self._max_bytes:
            return
        # The operator may have moved or deleted some files.
        self._file_sizes = {path: size for path, size in self._file_sizes.items() if path.exists()}
        excess_bytes = sum(self._file_sizes.values()) - self._max_bytes
        while excess_bytes > 0:
            oldest_path = next(iter(self._file_sizes))
            excess_bytes -= self._file_sizes.pop(oldest_path)
            oldest_path.unlink(missing_ok=True)


def _list_alarm_files(directory: Path) -> list[Path]:
    """List the alarm files in `directory`, oldest first."""
    paths = [
        path
        for path in directory.iterdir()
        if _ALARM_FILE_NAME.fullmatch(path.name) and path.is_file()
    ]
    return sorted(paths, key=lambda path: path.stat().st_mtime_ns)


def _sanitize_title(title: str) -> str:
    """Replace punctuation with hyphens, and keep the last `MAX_TITLE_BYTES` bytes."""
    encoded_title = re.sub(r"\W+", "-", title).encode(errors="ignore")
    return encoded_title[-MAX_TITLE_BYTES:].decode(errors="ignore").strip("-") or "camera"
