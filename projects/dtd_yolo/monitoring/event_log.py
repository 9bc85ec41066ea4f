"""Write `events.jsonl`, and end the alarms that a crashed run left open.

Each open alarm has a file `.open-alarms/RUN.N.json`, and an active run holds `RUN.lock`. The
operating system releases the lock when the process exits for any reason.
"""

import errno
import json
import os
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from dtd_yolo.monitoring.events import AlarmFields, EndEvent, Event, EventCallback, format_utc
from dtd_yolo.utils.fileio import write_atomically
from dtd_yolo.utils.log import logger

FORMAT_VERSION = 1
# In a directory that has no record of open alarms yet, this much of the log's end is searched.
TAIL_BYTES = 2**20
LOCK_TIMEOUT_SECONDS = 30.0


def append_json_line(path: Path, event: Event) -> None:
    """Append the whole line or nothing, and never to a line that a power failure truncated."""
    with path.open("ab+", buffering=0) as file:
        file.seek(max(file.tell() - 1, 0))
        separator = "" if file.read(1) in (b"", b"\n") else "\n"
        line = f"{separator}{json.dumps(event)}\n".encode()
        written_bytes = file.write(line)
        if written_bytes < len(line):
            file.truncate(file.tell() - written_bytes)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class EventLog:
    """Log events to `output_directory`, which other processes may use concurrently.

    A failed write causes a warning, not an exception.
    """

    def __init__(self, output_directory: Path) -> None:
        self._log_path = output_directory / "events.jsonl"
        self._record_directory = output_directory / ".open-alarms"
        self._run_id = uuid.uuid4().hex
        self._run_lock = FileLock(self._get_lock_path(self._run_id), thread_local=False)
        # The key is an open alarm's source and track.
        self._record_paths: dict[tuple[str, int], Path] = {}
        self._record_numbers = count()
        self._log_path.touch()

    def open(self, on_event: EventCallback) -> None:
        """Register this run, and pass `on_event` an `end` for each alarm of a crashed run."""
        directory = self._record_directory
        with _warn_on_os_error(f"alarms left open in {directory} could not be ended"):
            directory.mkdir(exist_ok=True)
            with FileLock(directory / "recovery", LOCK_TIMEOUT_SECONDS):
                run_ids = {path.name.partition(".")[0] for path in directory.glob("[!.]*.*")}
                self._run_lock.acquire()
                marker_path = directory / "initialized"
                if not marker_path.exists():
                    for start_event in _find_unended_starts(self._log_path):
                        on_event(_build_end_event(start_event))
                    marker_path.touch()
                for run_id in sorted(run_ids):
                    self._end_alarms_of_run(run_id, on_event)

    def append_event(self, event: Event) -> None:
        """Append `event` to the log, and create or delete the record of its alarm."""
        if event["event"] == "start":
            path = self._record_directory / f"{self._run_id}.{next(self._record_numbers):09}.json"
            with _warn_on_os_error("an open alarm could not be recorded"):
                write_atomically(path, json.dumps({"version": FORMAT_VERSION, "start": event}))
                self._record_paths[event["source"], event["track"]] = path
        with _warn_on_os_error("an event could not be added to events.jsonl"):
            append_json_line(self._log_path, event)
            if event["event"] == "end":
                record_path = self._record_paths.pop((event["source"], event["track"]), None)
                if record_path:
                    record_path.unlink(missing_ok=True)

    def close(self) -> None:
        self._run_lock.release()
        with suppress(OSError):
            self._get_lock_path(self._run_id).unlink()

    def _get_lock_path(self, run_id: str) -> Path:
        return self._record_directory / f"{run_id}.lock"

    def _end_alarms_of_run(self, run_id: str, on_event: EventCallback) -> None:
        lock_path = self._get_lock_path(run_id)
        with suppress(Timeout):  # The run is still active.
            with FileLock(lock_path, timeout=0):
                for path in sorted(self._record_directory.glob(f"{run_id}.*.json")):
                    if end_event := _read_end_event(path):
                        self._record_paths[end_event["source"], end_event["track"]] = path
                        on_event(end_event)
            lock_path.unlink(missing_ok=True)


@contextmanager
def _warn_on_os_error(message: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        logger.warning("%s: %s", message, error.strerror or error)


def _read_end_event(record_path: Path) -> EndEvent | None:
    """Build the `end` of the alarm in an open-alarm record, or warn and return None."""
    with suppress(ValueError, LookupError, TypeError):
        record = json.loads(record_path.read_bytes())
        if record["version"] == FORMAT_VERSION:
            return _build_end_event(record["start"])
    logger.warning(
        "%s is damaged or not of format version %d, and was skipped", record_path, FORMAT_VERSION
    )
    return None


def _build_end_event(stored_start: dict[str, Any]) -> EndEvent:
    keys = [key for key in AlarmFields.__annotations__ if key in stored_start and key != "utc"]
    alarm_fields = cast(AlarmFields, {key: stored_start[key] for key in keys})
    end_event: EndEvent = {"event": "end", **alarm_fields, "reason": "interrupted"}
    if "utc" in stored_start:
        end_event["utc"] = format_utc(datetime.now(UTC))
    return end_event


def _find_unended_starts(log_path: Path) -> list[dict[str, Any]]:
    """Return the `start` events in the last `TAIL_BYTES` of the log that have no `end`."""
    with log_path.open("rb") as file:
        file.seek(max(log_path.stat().st_size - TAIL_BYTES, 0))
        lines = file.read(TAIL_BYTES).splitlines()
    starts_by_track: defaultdict[tuple[str, int], list[dict[str, Any]]] = defaultdict(list)
    for line in lines:
        # Skip partial lines, other event types, and an `end` whose `start` precedes the tail.
        with suppress(ValueError, LookupError, TypeError):
            event = json.loads(line)
            start_events = starts_by_track[event["source"], event["track"]]
            if event["event"] == "start":
                start_events.append(event)
            elif event["event"] == "end":
                start_events.pop()
    return [event for start_events in starts_by_track.values() for event in start_events]
