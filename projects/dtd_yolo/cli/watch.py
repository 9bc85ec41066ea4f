"""Raise an alarm for each drone in cameras, streams and video files."""

import errno
import json
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from pathlib import Path

from rich.live import Live
from rich.table import Table
from rich.text import Text

from dtd_yolo.cli.arguments import add_alarm_settings, add_json, parse_positive_int
from dtd_yolo.cli.signals import handle_stop_signals
from dtd_yolo.monitoring.events import Event
from dtd_yolo.monitoring.site_config import SiteConfig
from dtd_yolo.monitoring.source_status import SourceStatus
from dtd_yolo.monitoring.watcher import Watcher
from dtd_yolo.utils.log import logger
from dtd_yolo.utils.progress import console

STATE_STYLES = {"watching": "green", "blind": "bold red", "failed": "bold red"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="a video, a directory, a URL or a camera index"
    )
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="a site file; other options override its settings",
    )
    add_alarm_settings(parser)
    parser.add_argument(
        "--fps", type=float, metavar="N", help="analyse at most N frames/s of each source"
    )
    parser.add_argument(
        "--threads", type=parse_positive_int, metavar="N", help="CPU threads for the network"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the directory for events, snapshots and clips"
    )
    parser.add_argument(
        "--max-gb",
        type=float,
        metavar="GB",
        help="the size limit of snapshots and clips; default: 2",
    )
    parser.add_argument("--webhook", metavar="URL", help="send each event to this URL")
    add_json(parser)


def _print_message(message: str) -> None:
    """Print to standard error, ignoring failures, so that a closed stream does not stop the run."""
    with suppress(OSError):
        if console.is_terminal:
            console.print(message)
        elif sys.stderr:  # On a broken pipe, Rich discards standard output too, and exits.
            print(message, file=sys.stderr, flush=True)


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _print_message(f"{record.levelname.lower()}: {record.getMessage()}")


def _build_status_table(statuses: Sequence[SourceStatus]) -> Table:
    table = Table("source", "state", "frames/s", "lag", "dropped", "open alarms", box=None)
    for status in statuses:
        if status.state in ("waiting", "done"):
            continue
        has_lag = status.lags and status.state == "watching"
        table.add_row(
            Text(status.source),
            Text(status.state, STATE_STYLES.get(status.state, "")),
            f"{status.frames_per_second:.0f}",
            f"{1000 * status.lags[-1]:.0f} ms" if has_lag else "",
            f"{status.dropped:,}",
            Text(str(status.open_alarms), "bold red" if status.open_alarms else ""),
        )
    return table


def _format_event(event: Event) -> str:
    timestamp = event.get("utc") or f"{event['time']:.2f} s"
    if event["event"] == "start":
        box = [round(coordinate) for coordinate in event["box"]]
        message = f"ALARM {event['track']}: {event['label']} {event['score']:.2f} at {box}"
    elif event["event"] == "end":
        message = f"alarm {event['track']} ended: {event['reason']}"
    elif event["event"] == "blind":
        message = f"BLIND: {event['reason']}"
    else:
        message = f"recovered after {event['blind_seconds']:.1f} s blind"
    return f"{event['source']} at {timestamp}: {message}"


@contextmanager
def _show_status_table(watcher: Watcher) -> Iterator[None]:
    view = Live(
        get_renderable=lambda: _build_status_table(watcher.statuses),
        console=console,
        refresh_per_second=2,
        transient=True,
        redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),
    )
    view.start(refresh=True)
    try:
        yield
    finally:
        with suppress(OSError):  # The terminal was closed.
            view.stop()


def _print_events(watcher: Watcher, as_json: bool) -> tuple[int, bool]:
    """Run `watcher`. Return the number of alarms, and whether every event was printed."""
    site = watcher.site
    alarm_count = 0
    is_printing = True
    for event in watcher:
        if event["event"] == "start":
            alarm_count += 1
        try:
            if is_printing:
                print(json.dumps(event) if as_json else _format_event(event), flush=True)
        except OSError as error:
            is_printing = False
            _print_message(f"error: standard output: {error.strerror}")
            # A pipeline such as `dtd watch URL | head` must end.
            is_broken_live_pipe = site.live_camera_count and error.errno == errno.EPIPE
            has_other_output = site.out or site.webhook
            if is_broken_live_pipe or not has_other_output:
                watcher.stop()
    return alarm_count, is_printing


def _discard_unwritable_output() -> None:
    """Redirect broken streams to the null device, or the flush at exit gives status 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run(args: Namespace) -> int:
    options = {field.name: getattr(args, field.name, None) for field in fields(SiteConfig)}
    settings = {key: value for key, value in options.items() if value is not None}
    with ExitStack() as stack:
        handler = _MessageHandler()
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        watcher = Watcher(dict.fromkeys(args.sources), args.config, **settings)
        stack.enter_context(handle_stop_signals(watcher.stop))
        if console.is_terminal:
            stack.enter_context(_show_status_table(watcher))
        alarm_count, is_output_complete = _print_events(watcher, args.json)
    frame_count = sum(status.frames for status in watcher.statuses)
    dropped_count = sum(status.dropped for status in watcher.statuses)
    _print_message(f"{alarm_count:,} alarms in {frame_count:,} frames, {dropped_count:,} dropped")
    _discard_unwritable_output()
    return int(bool(watcher.failures) or not is_output_complete)
