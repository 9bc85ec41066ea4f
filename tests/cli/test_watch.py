import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest

from dtd_yolo import UserError, Watcher
from dtd_yolo.cli import watch
from dtd_yolo.cli.main import main
from dtd_yolo.inference import detector
from dtd_yolo.media.video import VideoReader
from dtd_yolo.monitoring.source_status import SourceStatus
from dtd_yolo.utils.progress import console
from tests.helpers import write_file, write_timed_video
from tests.monitoring.scenes import (
    RedPixelBackend,
    get_event_types,
    make_flight_frames,
    read_logged_events,
)
from tests.monitoring.servers import TIMEOUT_SECONDS, HttpServer, send_motion_jpeg, wait_until


@pytest.fixture
def red_pixel_model(monkeypatch):
    monkeypatch.setattr(detector, "_open_model", lambda *_: RedPixelBackend())


def test_watch_json_prints_the_events_of_watcher(red_pixel_model, dtd):
    video = write_timed_video(Path("a.mp4"), make_flight_frames(40))
    outcome = dtd("watch", video, "--json")
    assert outcome.status == 0
    assert get_event_types(outcome.records) == ["start", "end"]
    assert outcome.records == list(Watcher(video))


def test_watch_missing_and_invalid_files_are_named_with_status_1(red_pixel_model, dtd):
    write_timed_video(Path("in/a.mp4"), make_flight_frames(40))
    write_file(Path("in/invalid.mp4"), "text")
    outcome = dtd("watch", "missing.mp4", "in")
    assert outcome.status == 1
    assert "missing.mp4" in outcome.err
    assert "invalid.mp4" in outcome.err
    assert "ALARM 1: drone 0.90" in outcome.out


def test_status_table_name_with_markup_is_shown_literally():
    status = SourceStatus("[red]gate", "watching", dropped=1234, open_alarms=2)
    status.lags.append(0.025)
    with console.capture() as capture:
        console.print(watch._build_status_table([status]))
    assert capture.get().split()[-7:] == ["[red]gate", "watching", "0", "25", "ms", "1,234", "2"]


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:hunter2@127.0.0.1/a",
        "RTMP://127.0.0.1/hunter2",
        "admin:hunter2@127.0.0.1/a",
        "rtsp:/admin:hunter2@127.0.0.1/a",
        "127.0.0.1/user=admin&password=hunter2",
    ],
)
@pytest.mark.parametrize(
    "arguments", ["detect {}", "watch --config {}", "{}", "watch a --json {}", "watch --fps={}"]
)
def test_command_misplaced_url_error_has_no_secret(url, arguments, red_pixel_model, capsys):
    with suppress(SystemExit):
        main(arguments.format(url).split())
    message = capsys.readouterr().err
    assert "error" in message
    assert "hunter2" not in message


def test_command_url_as_output_directory_creates_nothing(red_pixel_model, dtd):
    outcome = dtd("watch", "a.mp4", "--out", "rtsp://admin:hunter2@127.0.0.1/a")
    assert outcome.err == "error: out cannot be a URL: ***@127.0.0.1\n"
    assert not list(Path().iterdir())


def test_command_error_with_url_and_email_is_unchanged(monkeypatch, dtd):
    message = "hf://timm/x could not be downloaded: 403, ask help@example.org for access"
    monkeypatch.setattr(watch, "run", Mock(side_effect=UserError(message)))
    assert dtd("watch").err == f"error: {message}\n"


def test_watch_image_beside_video_is_named_with_status_1(red_pixel_model, dtd):
    write_timed_video(Path("in/a.mp4"), make_flight_frames(5))
    write_file(Path("in/b.jpg"), make_flight_frames(1)[0])
    outcome = dtd("watch", "in")
    assert outcome.status == 1
    assert "b.jpg: not a video" in outcome.err


COMMAND_SCRIPT = """
import sys
from dtd_yolo.cli.main import main
from dtd_yolo.inference import detector
from tests.monitoring.scenes import RedPixelBackend
detector._open_model = lambda *_: RedPixelBackend()
sys.exit(main())
"""


@pytest.fixture
def start_process(pytestconfig):
    """Start `dtd watch SOURCE --out out` with `RedPixelBackend`."""
    with ExitStack() as stack:

        def start(source, *launcher, **streams):
            command = [sys.executable, "-c", COMMAND_SCRIPT, "watch", source, "--out=out"]
            import_paths = [str(pytestconfig.rootpath), *sys.path]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(import_paths)}
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen([*launcher, *command], env=environment, **pipes | streams)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def camera_url():
    with HttpServer(partial(send_motion_jpeg, frame_count=1500)) as camera:
        yield camera.url


def wait_for_logged_event():
    wait_until(lambda: read_logged_events("out"))


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_watch_stop_signal_ends_alarm_and_finishes_clip(stop_signal, start_process, camera_url):
    process = start_process(camera_url)
    wait_for_logged_event()
    process.send_signal(stop_signal)
    assert process.wait(TIMEOUT_SECONDS) == 0
    start, end = read_logged_events("out")
    assert end["reason"] == "stopped"
    assert list(VideoReader(Path("out", start["clip"])))


def test_watch_sighup_under_nohup_is_ignored(start_process, camera_url):
    process = start_process(camera_url, "nohup")
    wait_for_logged_event()
    process.send_signal(signal.SIGHUP)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)


def test_watch_next_start_ends_alarm_only_after_its_process_exited(
    start_process, camera_url, red_pixel_model, dtd
):
    process = start_process(camera_url)
    video = write_timed_video(Path("v.mp4"), make_flight_frames(2))
    wait_for_logged_event()
    assert dtd("watch", video, "--out=out", "--json").records == []
    process.kill()
    process.wait(TIMEOUT_SECONDS)
    for _ in range(2):
        dtd("watch", video, "--out=out")
    start, end = read_logged_events("out")
    assert end["source"] == start["source"]
    assert end["track"] == start["track"]
    assert end["reason"] == "interrupted"


def test_watch_closed_terminal_ends_alarm(start_process, camera_url):
    controller, terminal = os.openpty()
    process = start_process(camera_url, stdout=terminal, stderr=terminal)
    os.close(terminal)
    wait_for_logged_event()
    os.close(controller)
    process.send_signal(signal.SIGHUP)
    process.wait(TIMEOUT_SECONDS)
    assert get_event_types(read_logged_events("out")) == ["start", "end"]


def test_watch_closed_stdout_and_stderr_logs_every_event(start_process):
    for name in "ab":
        write_timed_video(Path(f"in/{name}.mp4"), make_flight_frames(40))
    process = start_process("in")
    process.stdout.close()
    process.stderr.close()
    assert process.wait(TIMEOUT_SECONDS) == 1
    assert get_event_types(read_logged_events("out")) == ["start", "end"] * 2
