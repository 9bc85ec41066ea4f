import errno
import json
from pathlib import Path

import pytest

from dtd_yolo.monitoring import event_log
from dtd_yolo.monitoring.event_log import EventLog, append_json_line
from tests.helpers import write_file


def make_event(event_type, track):
    return {"event": event_type, "source": "gate", "frame": 1, "time": 0.5, "track": track}


def format_lines(*events):
    return "".join(f"{json.dumps(event)}\n" for event in events)


def recover_alarms():
    """Open and close a log, as a run does. Return the track of each alarm that it ended."""
    log = EventLog(Path())
    tracks = []

    def handle_event(event):
        log.append_event(event)
        tracks.append(event["track"])

    log.open(handle_event)
    log.close()
    return tracks


def test_event_log_without_open_alarm_records_ends_unended_starts_once(caplog):
    lines = format_lines(make_event("start", 1), make_event("start", 2), make_event("end", 1))
    path = write_file(Path("events.jsonl"), lines + '{"event": "bli')
    assert recover_alarms() == [2]
    assert recover_alarms() == []
    last_event = json.loads(path.read_text().splitlines()[-1])
    assert last_event == make_event("end", 2) | {"reason": "interrupted"}
    assert not caplog.records


def test_event_log_start_before_the_tail_is_ended_from_its_record(monkeypatch, caplog):
    monkeypatch.setattr(event_log, "TAIL_BYTES", 0)
    log = EventLog(Path())
    log.open(log.append_event)
    for event in (make_event("start", 1), make_event("start", 2), make_event("end", 2)):
        log.append_event(event)
    assert recover_alarms() == []
    log.close()
    assert recover_alarms() == [1]
    assert recover_alarms() == []
    assert not caplog.records


@pytest.mark.parametrize("content", ["", '{"version": 2, "start": {}}'])
def test_event_log_unreadable_record_is_named(content, caplog):
    write_file(Path(".open-alarms/run.0.json"), content)
    recover_alarms()
    assert "run.0.json is damaged or not of format version 1" in caplog.text


def test_append_json_line_full_disk_leaves_no_partial_line(limit_file_size):
    path = Path("events.jsonl")
    append_json_line(path, {"event": "start"})
    with pytest.raises(OSError) as error_info, limit_file_size(25):
        append_json_line(path, {"event": "end"})
    assert error_info.value.errno == errno.ENOSPC
    assert path.read_text() == '{"event": "start"}\n'
