"""Test that `dtd detect` uses every input file, or names it and exits with a non-zero status."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dtd_yolo.inference.writers import draw_detections
from dtd_yolo.media.video import VideoReader
from dtd_yolo.structures.detections import Detections
from tests.helpers import make_random_image, write_file, write_video


def count_frames(outcome):
    return Counter(Path(record["source"]).name for record in outcome.records)


def test_detect_recorder_formats_are_read(dtd):
    images = [make_random_image(seed) for seed in range(3)]
    Path("in").mkdir()
    for name in ("a.264", "b.dav", "c.unknown"):
        write_video(Path("v.h264"), images).rename(Path("in", name))
    write_video(Path("in/d.mxf"), images, "mpeg2video")
    first_page, *other_pages = map(Image.fromarray, images)
    for name in ("e.gif", "f.tiff"):
        first_page.save(Path("in", name), append_images=other_pages, save_all=True, duration=100)
    first_page.save("in/g.avif")
    first_page.save("in/h", "JPEG")
    outcome = dtd("detect", "in", "--json", "--out", "out", "--save", "pictures,yolo")
    sequences = ["a.264", "b.dav", "c.unknown", "d.mxf", "e.gif", "f.tiff"]
    assert count_frames(outcome) == dict.fromkeys(sequences, 3) | {"g.avif": 1, "h": 1}
    assert outcome.status == 0
    assert len(list(Path("out/yolo/labels").rglob("*.txt"))) == 20


@pytest.mark.parametrize("name", ["a.heic", "a.dav", "a.proprietary"])
@pytest.mark.parametrize("argument", ["in", "in/*"])
def test_detect_undecodable_file_is_named(dtd, name, argument):
    write_file(Path("in", name), bytes(range(256)))
    write_file(Path("in/b.jpg"), make_random_image(0))
    outcome = dtd("detect", argument, "--json")
    assert outcome.status == 1
    assert count_frames(outcome) == {"b.jpg": 1}
    assert name in outcome.err


def test_detect_label_files_are_counted_without_failing(dtd):
    write_file(Path("in/a.jpg"), make_random_image(0))
    write_file(Path("in/a.txt"), "0 0.5 0.5 0.1 0.1")
    outcome = dtd("detect", "in")
    assert outcome.status == 0
    assert "1 non-media files, such as in/a.txt" in outcome.err


def test_detect_failing_entries_do_not_stop_the_rest(dtd, monkeypatch):
    write_file(Path("in/locked/a.jpg"), make_random_image(0))
    write_file(Path("in/z.jpg"), make_random_image(0))
    write_video(Path("in/ycgco.mp4"), [make_random_image(0)], colorspace=8)
    os.mkfifo("in/pipe.mp4")
    Path("in/link.jpg").symlink_to("missing.jpg")
    scandir = os.scandir

    def deny_locked_directory(path):
        if path == "in/locked":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_locked_directory)
    outcome = dtd("detect", "in", "--json")
    assert outcome.status == 1
    assert count_frames(outcome) == {"z.jpg": 1}
    for name in ("locked", "ycgco.mp4", "pipe.mp4", "link.jpg"):
        assert f"error: in/{name}: " in outcome.err


@pytest.mark.parametrize("url", ["rtsp://admin:SECRET@cam/s", "admin:SECRET@cam/s"])
def test_detect_url_is_refused_without_its_password(dtd, url):
    outcome = dtd("detect", url)
    assert outcome.status == 1
    assert "SECRET" not in outcome.err


def test_detect_annotated_video_keeps_the_sample_aspect_ratio(dtd):
    write_video(Path("v.mp4"), [make_random_image(0)] * 2, sample_aspect_ratio=2)
    dtd("detect", "v.mp4", "--out", "out")
    assert [frame.sample_aspect_ratio for frame in VideoReader(Path("out/v.mp4"))] == [2, 2]


def test_draw_detections_non_ascii_class_name_shows_its_index():
    def draw_class(name):
        boxes = np.float32([[30, 30, 50, 50]])
        detections = Detections(boxes, np.float32([0.9]), np.array([1]), ("drone", name))
        return draw_detections(make_random_image(0), detections)

    assert np.array_equal(draw_class("无人机"), draw_class("class 1"))
