"""Tests of directories with backups, same-stem files, masks and conflicting label files."""

import pytest

from dtd_yolo import UserError
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.validation_log import ORPHAN_REPAIR
from tests.data import writers
from tests.data.writers import (
    SMALL_SET,
    describe_dataset,
    format_coco_file,
    format_yolo_rows,
    write_images,
)
from tests.helpers import make_random_image, write_file, write_timed_video

BOX = [10, 20, 30, 36]
OTHER_BOX = [1, 1, 9, 9]
OBJECTS = [("drone", BOX)]
OTHER_OBJECTS = [("drone", OTHER_BOX)]


def load_boxes_by_path(root):
    return {
        sample.path.relative_to(root).as_posix(): sample.boxes.round().tolist()
        for sample in load_data(root).get_split("all")
    }


@pytest.mark.parametrize("name", ["runs/detect/val/labels/c.txt", "labels_old/train/a.txt"])
def test_load_data_backup_or_saved_prediction_is_an_orphan(name, tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    orphan = write_file(tmp_path / name, format_yolo_rows(OTHER_OBJECTS))
    dataset = load_data(tmp_path)
    assert describe_dataset(dataset) == SMALL_SET
    assert dataset.validation_log[ORPHAN_REPAIR] == [str(orphan)]


def test_load_data_conflicting_coco_files_raises(tmp_path):
    writers.write_coco(tmp_path, SMALL_SET)
    write_file(tmp_path / "annotations/train_old.json", format_coco_file({"a": OTHER_OBJECTS}))
    with pytest.raises(UserError, match="different boxes"):
        load_data(tmp_path)


def test_load_data_conflicting_yolo_files_raises(tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    write_file(tmp_path / "images/train/a.txt", format_yolo_rows(OTHER_OBJECTS))
    with pytest.raises(UserError, match="two label files"):
        load_data(tmp_path)


def test_image_finder_missing_image_is_not_matched_to_same_stem_image(tmp_path):
    write_images(tmp_path, ["images/s1/1.jpg"])
    write_file(tmp_path / "all.json", format_coco_file({"s1/1": OBJECTS, "s2/1": OTHER_OBJECTS}))
    assert load_boxes_by_path(tmp_path) == {"images/s1/1.jpg": [BOX]}


def test_load_data_orphan_is_not_matched_to_same_stem_image_of_another_directory(tmp_path):
    for flight in ("one", "two"):
        write_images(tmp_path, [f"{flight}/images/a.jpg"])
        write_file(tmp_path / f"{flight}/labels/a.txt", format_yolo_rows(OBJECTS))
    orphan = write_file(tmp_path / "one/labels/b.txt", format_yolo_rows(OBJECTS))
    write_images(tmp_path, ["two/images/b.jpg"])
    dataset = load_data(tmp_path)
    assert writers.get_boxes(dataset)["b"] == []
    assert dataset.validation_log[ORPHAN_REPAIR] == [str(orphan)]


def test_load_data_mask_with_image_stem_is_not_matched(tmp_path):
    write_images(tmp_path, ["images/a.jpg", "annotations/a.png"])
    write_file(tmp_path / "labels/a.txt", format_yolo_rows(OBJECTS))
    assert load_boxes_by_path(tmp_path) == {"images/a.jpg": [BOX]}


def test_load_data_label_name_with_image_suffix_matches_that_image(tmp_path):
    write_images(tmp_path, ["images/a.jpg", "images/a.png"])
    write_file(tmp_path / "labels/a.jpg.txt", format_yolo_rows(OBJECTS))
    write_file(tmp_path / "labels/a.png.txt", format_yolo_rows(OTHER_OBJECTS))
    assert load_boxes_by_path(tmp_path) == {"images/a.jpg": [BOX], "images/a.png": [OTHER_BOX]}


def test_load_data_image_in_subdirectory_matches_flat_label_file(tmp_path):
    write_images(tmp_path, ["images/a.jpg", "images/night/b.jpg"])
    write_file(tmp_path / "labels/a.txt", format_yolo_rows(OBJECTS))
    write_file(tmp_path / "labels/b.txt", format_yolo_rows(OTHER_OBJECTS))
    expected = {"images/a.jpg": [BOX], "images/night/b.jpg": [OTHER_BOX]}
    assert load_boxes_by_path(tmp_path) == expected


def test_load_data_video_without_label_file_is_logged(tmp_path):
    writers.write_drone_vs_bird(tmp_path, SMALL_SET)
    video = write_timed_video(tmp_path / "videos/extra.mp4", [make_random_image(0)])
    log = load_data(tmp_path).validation_log
    assert log["image or video that no label file describes, left out"] == [str(video)]
