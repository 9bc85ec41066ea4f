"""Define the events of a `Watcher`. At run time they are plain dictionaries."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal, NotRequired, TypedDict

EndReason = Literal["lost", "blind", "resized", "restarted", "finished", "stopped", "interrupted"]


class EventFields(TypedDict):
    """Hold the keys of every event. `time` is in seconds, and only live events have `utc`."""

    source: str
    frame: int
    time: float
    utc: NotRequired[str]


class AlarmFields(EventFields):
    """Identify an alarm and its track's latest box. `track` numbers a source's alarms from 1."""

    track: int
    label: str
    box: list[float]
    score: float


class RecordingPaths(TypedDict, total=False):
    """Locate an alarm's files, relative to the output directory."""

    snapshot: str
    clean_frame: str
    clip: str


class StartEvent(AlarmFields, RecordingPaths):
    event: Literal["start"]


class EndEvent(AlarmFields):
    event: Literal["end"]
    reason: EndReason


class BlindEvent(EventFields):
    event: Literal["blind"]
    reason: str


class RecoveredEvent(EventFields):
    event: Literal["recovered"]
    blind_seconds: float


AlarmEvent = StartEvent | EndEvent
Event = StartEvent | EndEvent | BlindEvent | RecoveredEvent
EventCallback = Callable[[Event], None]


def format_utc(timestamp: datetime) -> str:
    """Return the value of an event's `utc` key, such as `2027-01-04T09:30:00.120Z`."""
    return timestamp.isoformat(timespec="milliseconds").replace("+00:00", "Z")
