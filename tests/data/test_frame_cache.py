import select
import subprocess
import sys

import pytest

from dtd_yolo import UserError
from dtd_yolo.data.frame_quota import LIMIT_VARIABLE
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.options import DataOptions
from tests.helpers import make_random_image, write_file, write_timed_video

TIMEOUT_SECONDS = 60
# The forked child simulates a data loader worker, whose exit must not release the lease.
LOADER_SCRIPT = """
import os, sys
from dtd_yolo.data.loading import load_data
load_data(sys.argv[1])
if not os.fork():
    sys.exit()
os.wait()
os.close(1)
sys.stdin.read()
"""


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("DTD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write_clip(root, labeled_frames=range(8)):
    write_timed_video(root / "a.mp4", [make_random_image(seed) for seed in range(8)])
    write_file(root / "a.txt", "".join(f"{frame} 1 20 20 8 8 drone\n" for frame in labeled_frames))
    return root


def list_frames(cache_directory):
    return set(cache_directory.rglob("*.jpg"))


def count_bytes(files):
    return sum(file.stat().st_size for file in files)


@pytest.fixture
def running_process(tmp_path, cache_directory, monkeypatch):
    """Start a process that caches one clip, then set the limit to 1.5 times its size."""
    command = [sys.executable, "-c", LOADER_SCRIPT, write_clip(tmp_path / "first")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert select.select([process.stdout], [], [], TIMEOUT_SECONDS)[0]
            monkeypatch.setenv(
                LIMIT_VARIABLE, str(1.5 * count_bytes(list_frames(cache_directory)) / 1e9)
            )
            yield process
        finally:
            process.kill()


def test_cache_frames_two_labeled_frames_writes_two_files(tmp_path, cache_directory):
    load_data(write_clip(tmp_path / "set", [2, 5]))
    assert sorted(int(path.stem) for path in list_frames(cache_directory)) == [2, 5]


def test_frame_quota_over_limit_evicts_frames_of_killed_process(
    tmp_path, cache_directory, running_process
):
    running_process.kill()
    running_process.wait(TIMEOUT_SECONDS)
    dataset = load_data(write_clip(tmp_path / "second"))
    assert list_frames(cache_directory) == {sample.path for sample in dataset.get_split("all")}


@pytest.mark.usefixtures("running_process")
def test_frame_quota_over_limit_keeps_frames_of_running_process(tmp_path, cache_directory):
    leased_files = list_frames(cache_directory)
    limit_bytes = 1.5 * count_bytes(leased_files)
    with pytest.raises(UserError, match=f"--frame-step.*{LIMIT_VARIABLE}"):
        load_data(write_clip(tmp_path / "second"))
    assert len(leased_files & list_frames(cache_directory)) == 8
    assert count_bytes(list_frames(cache_directory)) <= limit_bytes


def test_frame_quota_larger_step_evicts_unused_frames(
    tmp_path, cache_directory, running_process, monkeypatch
):
    running_process.kill()
    running_process.wait(TIMEOUT_SECONDS)
    monkeypatch.setenv(LIMIT_VARIABLE, str(0.5 * count_bytes(list_frames(cache_directory)) / 1e9))
    load_data(tmp_path / "first", DataOptions(frame_step=4))
    assert sorted(int(path.stem) for path in list_frames(cache_directory)) == [0, 4]


@pytest.mark.parametrize("limit", ["0", "nan", "lots"])
def test_frame_quota_invalid_limit_raises(limit, tmp_path, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, limit)
    with pytest.raises(UserError, match=LIMIT_VARIABLE):
        load_data(write_clip(tmp_path))
