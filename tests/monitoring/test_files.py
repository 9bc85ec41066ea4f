import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dtd_yolo import Camera, UserError, Watcher
from dtd_yolo.data.loading import load_data
from dtd_yolo.media.images import read_image
from dtd_yolo.media.video import VideoReader
from tests.helpers import read_directory_files, write_file, write_timed_video
from tests.monitoring.scenes import (
    RED,
    RedPixelBackend,
    get_event_types,
    get_red_mask,
    make_flight_frames,
    read_logged_events,
)


def collect_events(*sources, **settings):
    return list(Watcher(sources, model=RedPixelBackend(), **settings))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Write an 11 s video in which the drone is visible from 4 s to 6 s."""
    path = tmp_path_factory.mktemp("video") / "a.mp4"
    return write_timed_video(path, make_flight_frames(275, range(100, 150)))


@pytest.fixture(scope="module")
def output_directory(video, tmp_path_factory):
    """Return the output directory of one run on `video`."""
    directory = tmp_path_factory.mktemp("output")
    collect_events(video, out=directory)
    return directory


@pytest.fixture
def start_event(output_directory):
    return read_logged_events(output_directory)[0]


def test_watcher_file_with_drone_gives_start_and_end(video):
    start, end = collect_events(video)
    assert list(start) == ["event", "source", "frame", "time", "track", "label", "box", "score"]
    assert start["source"] == str(video)
    assert start["label"] == "drone"
    assert 4 < start["time"] < 5
    assert end["reason"] == "lost"


def test_watcher_output_directory_logs_every_event(video):
    events = collect_events(video, out="out")
    assert get_event_types(events) == ["start", "end"]
    assert read_logged_events("out") == events


def test_watcher_clean_frame_has_no_annotations(output_directory, start_event):
    clean_frame = read_image(output_directory / start_event["clean_frame"])
    expected = make_flight_frames(start_event["frame"] + 1)[-1]
    assert abs(clean_frame.astype(int) - expected).mean() < 4


def test_watcher_snapshot_has_magnified_inset(output_directory, start_event):
    snapshot = read_image(output_directory / start_event["snapshot"])
    assert get_red_mask(snapshot[-48:, :48]).mean() > 0.1


def test_watcher_clip_starts_before_the_alarm(output_directory, start_event):
    frames = list(VideoReader(output_directory / start_event["clip"]))
    assert frames[-1].time == pytest.approx(7, abs=0.3)
    assert not get_red_mask(frames[0].image).any()
    assert get_red_mask(frames[len(frames) // 2].image).any()


def test_watcher_same_files_give_same_events(video):
    copy_path = shutil.copy(video, "a.mp4")
    events = collect_events(video, copy_path, out="first")
    assert get_event_types(events) == ["start", "end"] * 2
    assert collect_events(video, copy_path, out="second") == events


def test_watcher_second_run_overwrites_no_file(video, output_directory):
    shutil.copytree(output_directory, "out")
    previous_files = read_directory_files(Path("out/alarms"))
    collect_events(video, out="out")
    files = read_directory_files(Path("out/alarms"))
    assert files.items() > previous_files.items()
    assert len(files) == len(previous_files) + 3


def test_watcher_invalid_and_truncated_files_do_not_stop_other_files(video):
    content = write_timed_video(Path("complete.mkv"), make_flight_frames(150)).read_bytes()
    invalid_path = write_file(Path("invalid.mp4"), "text")
    truncated_path = write_file(Path("truncated.mkv"), content[: len(content) * 3 // 4])
    watcher = Watcher([invalid_path, truncated_path, video], model=RedPixelBackend())
    assert get_event_types(watcher) == ["start", "end"] * 2
    assert len(watcher.failures) == 2
    assert [status.state for status in watcher.statuses] == ["failed", "failed", "done"]


@pytest.mark.parametrize(
    ("region", "alarm_count"),
    [([0, 0, 0.5, 0.6], 0), ([[0, 0], [1, 0], [0, 1]], 0), ([0.5, 0, 1, 1], 1)],
)
def test_watcher_drone_in_ignored_region_gives_no_alarm(video, region, alarm_count):
    events = collect_events(Camera(video, ignore=[region]))
    assert get_event_types(events).count("start") == alarm_count


def test_watcher_break_from_loop_completes_clip_and_logs_end():
    path = write_timed_video(Path("v.mp4"), make_flight_frames(200))
    for event in Watcher(path, model=RedPixelBackend(), out="out"):
        clip_path = Path("out", event["clip"])
        break
    assert get_event_types(read_logged_events("out")) == ["start", "end"]
    assert len(list(VideoReader(clip_path))) > 3
    assert not list(clip_path.parent.glob(".partial*"))


def test_load_data_alarm_directory_gives_clean_frame_as_background(
    output_directory, start_event, synthetic_dataset
):
    samples = load_data([synthetic_dataset, output_directory]).get_split("train")
    (sample,) = [sample for sample in samples if sample.path.is_relative_to(output_directory)]
    assert sample.path == output_directory / start_event["clean_frame"]
    assert len(sample.boxes) == 0


def test_load_data_alarm_directory_without_clean_frames_raises(
    output_directory, start_event, synthetic_dataset
):
    shutil.copytree(output_directory, "out")
    Path("out", start_event["clean_frame"]).unlink()
    with pytest.raises(UserError, match="snapshots"):
        load_data([synthetic_dataset, "out"])


def test_watcher_full_disk_loses_files_but_no_event(video, limit_file_size, caplog):
    with limit_file_size(3000):
        events = collect_events(video, out="out")
    assert get_event_types(events) == ["start", "end"]
    assert "snapshot" not in events[0]
    assert [path.name for path in Path("out/alarms").iterdir()] == [".dtd-results"]
    assert caplog.text.count("could not be saved") == 3


@pytest.mark.parametrize("shape", [(2, 2, 3), (400, 30, 3)])
def test_watcher_tiny_or_portrait_video_gives_playable_clip(shape):
    path = write_timed_video(Path("v.mp4"), [np.full(shape, RED, np.uint8)] * 50)
    start, _ = collect_events(path, out="out")
    assert len(list(VideoReader(Path("out", start["clip"])))) > 10


def test_watcher_fps_on_file_analyzes_the_same_subset(video):
    watcher = Watcher(video, model=RedPixelBackend(), fps=5)
    events = list(watcher)
    assert watcher.statuses[0].frames == 55
    assert [event["frame"] % 5 for event in events] == [0, 0]
    assert collect_events(video, fps=5) == events


def test_watcher_truncated_detections_warn_once_per_source(caplog):
    model = RedPixelBackend()
    model.metadata = replace(model.metadata, max_detections=1)
    images = make_flight_frames(5)
    for image in images:
        image[200:208, 200:208] = RED
    paths = [write_timed_video(Path(name), images) for name in ("a.mp4", "b.mp4")]
    list(Watcher(paths, model=model))
    assert caplog.text.count("more objects than the model's limit") == 2
