import csv
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

from dtd_yolo.data.loading import load_data
from dtd_yolo.inference.pipeline import FrameResult
from dtd_yolo.media.images import read_image
from dtd_yolo.media.video import VideoReader
from tests.helpers import read_directory_files, write_file, write_timed_video
from tests.inference.scenes import make_drone_scene


@pytest.fixture
def run_detect(dtd, model):
    return lambda *arguments: dtd(
        "detect", *arguments, "--model", model, "--score-thr", 0.3, "--threads", 1
    )


@pytest.fixture
def image():
    return make_drone_scene(320, 240)[0]


@pytest.fixture
def saved_record(run_detect, image):
    """Save every output format for one image to `out`, and return the printed record."""
    write_file(Path("=sum.png"), image)
    formats = "jsonl,csv,coco,yolo,pictures"
    (record,) = run_detect("=sum.png", "--out", "out", "--save", formats, "--json").records
    assert record["detections"]
    return record


def get_boxes(record):
    return np.array([detection["box"] for detection in record["detections"]])


def test_detect_images_and_video_give_one_record_per_frame(run_detect, image):
    write_file(Path("in/a.png"), image)
    write_file(Path("in/nested/blank.JPG"), np.full_like(image, 200))
    write_timed_video(Path("v.mp4"), [image] * 2, [0, 500])
    outcome = run_detect("in", "*.mp4", "in/a.png", "--json")
    assert outcome.status == 0
    rows = [
        (record["source"], record["frame"], record["time"], bool(record["detections"]))
        for record in outcome.records
    ]
    assert rows == [
        ("in/a.png", 0, 0, True),
        ("in/nested/blank.JPG", 0, 0, False),
        ("v.mp4", 0, 0, True),
        ("v.mp4", 1, 0.5, True),
    ]


def test_detect_json_record_has_frame_size_and_detection_keys(saved_record):
    assert saved_record["width"] == 320
    assert saved_record["height"] == 240
    assert saved_record["detections"][0].keys() == {"box", "score", "label"}


def test_detect_unreadable_files_are_named_and_skipped(run_detect, image):
    for name, content in (("a.jpg", "text"), ("b.mp4", "text"), ("c.jpg", image)):
        write_file(Path("in", name), content)
    outcome = run_detect("missing.jpg", "in", "--json")
    assert outcome.status == 1
    assert [record["source"] for record in outcome.records] == ["in/c.jpg"]
    for name in ("missing.jpg", "a.jpg", "b.mp4"):
        assert name in outcome.err


def test_detect_colliding_output_names_overwrite_no_file(run_detect, image):
    for directory in ("x", "y"):
        write_file(Path(directory, "a.png"), image)
    for _ in range(2):
        previous_files = read_directory_files(Path())
        assert run_detect("x/a.png", "y/a.png", "--out", "x").status == 0
        assert read_directory_files(Path()).items() >= previous_files.items()
    assert len(list(Path("x").glob("a*.png"))) == 5
    assert len(list(Path("x").glob("*.jsonl"))) == 2


def test_detect_jsonl_output_equals_printed_record(saved_record):
    assert json.loads(Path("out/detections.jsonl").read_text()) == saved_record


def test_detect_csv_output_has_printed_boxes_and_escaped_name(saved_record):
    rows = list(csv.DictReader(Path("out/detections.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0]["source"] == "'=sum.png"
    boxes = [[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in rows]
    assert boxes == get_boxes(saved_record).tolist()


def test_detect_coco_output_has_printed_boxes(saved_record):
    results = COCO("out/coco_images.json").loadRes("out/coco_results.json")
    boxes = np.array([annotation["bbox"] for annotation in results.anns.values()])
    boxes[:, 2:] += boxes[:, :2]
    assert boxes == pytest.approx(get_boxes(saved_record))


def test_detect_yolo_output_has_printed_boxes(saved_record):
    (sample,) = load_data("out/yolo").get_split("all")
    assert sample.boxes == pytest.approx(get_boxes(saved_record), abs=0.01)


def test_detect_annotated_image_differs_from_input(saved_record, image):
    assert (read_image(Path("out/=sum.png")) != image).any()


def test_detect_annotated_video_has_timestamps_and_inset(run_detect):
    image, _ = make_drone_scene(1282, 722)
    for name in ("a.mkv", "b.mkv"):
        write_timed_video(Path(name), [image] * 3, [0, 40, 700])
    assert run_detect("a.mkv", "b.mkv", "--out", "out").status == 0
    for name in ("a.mp4", "b.mp4"):
        frames = list(VideoReader(Path("out", name)))
        assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.7])
        is_changed = abs(frames[0].image.astype(int) - image).max(2) > 30
        assert is_changed[-144:, :144].mean() > 0.2
        assert is_changed.mean() < 0.2


def test_detect_sigint_completes_output_files(run_detect, image, monkeypatch):
    write_timed_video(Path("v.mp4"), [image] * 30)
    to_record = FrameResult.to_record

    def interrupt_at_fifth_frame(result):
        if result.frame.index == 4:
            os.kill(os.getpid(), signal.SIGINT)
        return to_record(result)

    monkeypatch.setattr(FrameResult, "to_record", interrupt_at_fifth_frame)
    assert run_detect("v.mp4", "--out", "out").status == 130
    assert len(Path("out/detections.jsonl").read_text().splitlines()) == 5
    assert len(list(VideoReader(Path("out/v.mp4")))) == 5


def test_detect_output_directory_inside_input_is_not_searched(run_detect, image):
    write_file(Path("in/a.jpg"), image)
    assert run_detect("in", "--out", "in/first").status == 0
    assert len(run_detect("in", "--out", "in/second", "--json").records) == 1
