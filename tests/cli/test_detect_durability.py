"""Test that finished results remain valid however `dtd detect` ends."""

import csv
import json
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from dtd_yolo.media.video import IncompleteVideoError, VideoReader
from tests.helpers import make_random_image, write_file, write_timed_video

TIMEOUT_SECONDS = 60
RECORD_OUTPUTS = ("--save", "jsonl,csv,coco,pictures")


def start_detect(*arguments, **popen_options):
    command = [sys.executable, "-m", "dtd_yolo", "detect", *arguments, "--out", "out", "--json"]
    return subprocess.Popen(
        [*command, "--score-thr=0.01"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **popen_options,
    )


def read_lines(process, line_count):
    """Read from standard output. The process is killed if that takes over `TIMEOUT_SECONDS`."""
    timer = threading.Timer(TIMEOUT_SECONDS, process.kill)
    timer.start()
    lines = [process.stdout.readline() for _ in range(line_count)]
    timer.cancel()
    return lines


def read_records(path="out/detections.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def assert_outputs_contain(printed_lines):
    printed_records = [json.loads(line) for line in printed_lines]
    detection_count = sum(len(record["detections"]) for record in printed_records)
    assert detection_count > 0
    assert read_records()[: len(printed_records)] == printed_records
    assert len(json.loads(Path("out/coco_results.json").read_text())) >= detection_count
    assert len(json.loads(Path("out/coco_images.json").read_text())["images"]) >= len(
        printed_records
    )
    rows = list(csv.reader(Path("out/detections.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) > detection_count
    assert {len(row) for row in rows} == {11}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Write a video whose records overflow a pipe's buffer, so that a run cannot finish early."""
    path = tmp_path_factory.mktemp("video") / "v.mp4"
    return write_timed_video(path, [make_random_image(0)] * 1000)


@pytest.mark.parametrize("stop_signal", [signal.SIGHUP, signal.SIGKILL, None])
def test_detect_signal_or_closed_pipe_keeps_finished_results(video, stop_signal):
    with start_detect(video, *RECORD_OUTPUTS) as process:
        lines = read_lines(process, 100)
        if stop_signal:
            process.send_signal(stop_signal)
        else:
            process.stdout.close()
        process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode != 0
    assert_outputs_contain(lines)
    frames = []
    with suppress(IncompleteVideoError):
        frames.extend(VideoReader(Path("out/v.mp4")))
    assert len(frames) >= (50 if stop_signal == signal.SIGKILL else 100)


def test_detect_full_disk_keeps_finished_results(video):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    process = start_detect(video, "--save", "jsonl,csv,coco", preexec_fn=limit_file_size)
    output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 1
    assert b"File too large" in errors
    assert b"Traceback" not in errors
    assert_outputs_contain(output.splitlines())


def test_detect_concurrent_runs_keep_both_results():
    for name in "ab":
        for index in range(20):
            write_file(Path(name, f"{index}.jpg"), make_random_image(index))
    for process in [start_detect(name) for name in "ab"]:
        process.communicate(timeout=TIMEOUT_SECONDS)
    runs = [read_records(path) for path in Path("out").glob("*.jsonl")]
    assert sorted((run[0]["source"], len(run)) for run in runs) == [
        ("a/0.jpg", 20),
        ("b/0.jpg", 20),
    ]
    assert len(list(Path("out").glob("*.jpg"))) == 40
