import numpy as np
import pytest
from PIL import Image

from dtd_yolo import UserError
from dtd_yolo.data.loading import load_data, require_boxes
from dtd_yolo.data.options import DataOptions
from dtd_yolo.media.images import read_image
from tests.data import writers
from tests.data.writers import (
    SMALL_SET,
    count_repairs,
    describe_dataset,
    format_voc_file,
    write_images,
)
from tests.helpers import write_file

EXIF_ORIENTATION_TAG = 0x0112


@pytest.fixture
def data_roots(tmp_path):
    """Write a YOLO set of drones and birds, a VOC set of `UAV`s, and a background set."""
    writers.write_ultralytics(tmp_path / "yolo", SMALL_SET)
    uav_set = {split: {f"uav_{split}": [("UAV", (1, 1, 9, 9))]} for split in SMALL_SET}
    writers.write_dut_anti_uav(tmp_path / "voc", uav_set)
    write_images(tmp_path, ["sky/lamp.jpg"])
    return [tmp_path / "yolo", tmp_path / "voc", tmp_path / "sky"]


def test_load_data_class_with_several_spellings_gives_one_class(tmp_path):
    box = (1, 1, 5, 5)
    train_objects = {"a": [("Drone", box)], "b": [(" drone ", box)]}
    writers.write_dut_anti_uav(tmp_path, {"train": train_objects, "val": {"c": [("drone", box)]}})
    dataset = load_data(tmp_path)
    assert dataset.classes == ("drone",)
    assert count_repairs(dataset) == {"spellings merged into one class": 1}


def test_load_data_image_without_label_file_is_background(tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    (tmp_path / "labels/train/empty.txt").unlink()
    dataset = load_data(tmp_path)
    assert describe_dataset(dataset) == SMALL_SET
    assert count_repairs(dataset) == {"image with no labels, kept as background": 1}


def test_load_data_preview_directory_is_dropped(tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    write_images(tmp_path, ["previews/a.png"])
    dataset = load_data(tmp_path)
    assert describe_dataset(dataset) == SMALL_SET
    assert count_repairs(dataset) == {"image in a folder with no labels, left out": 1}


@pytest.mark.parametrize(("name", "content"), [("a.txt", ""), ("other.txt", "0 .5 .5 .1 .1")])
def test_require_boxes_no_matched_object_raises_with_directory(name, content, tmp_path):
    write_images(tmp_path, ["images/a.jpg"])
    write_file(tmp_path / "labels" / name, content)
    with pytest.raises(UserError, match=f"no (boxes|labels).*{tmp_path}"):
        require_boxes(load_data(tmp_path))


@pytest.mark.parametrize(
    ("row", "expected_box", "expected_message"),
    [
        ("0 0 .5 .25 .25", (0, 24, 12, 40), "box partly outside the image, clipped"),
        ("0 .25 .25 .5 .25 .375 .75", (24, 16, 48, 48), "polygon, replaced by its bounding box"),
        ("0 .5 .5 0 .2", None, "box with no area, dropped"),
        ("0 1.3 .5 .2 .2", None, "box outside the image, dropped"),
        ("0 .5 .5 .25 .25", None, "repeated box, dropped"),
    ],
)
def test_load_data_irregular_box_is_repaired(row, expected_box, expected_message, tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    write_file(tmp_path / "labels/val/c.txt", f"0 .5 .5 .25 .25\n{row}")
    dataset = load_data(tmp_path)
    boxes = [box for _, box in describe_dataset(dataset)["val"]["c"]]
    assert boxes[0] == (36, 24, 60, 40)
    assert boxes[1:] == ([expected_box] if expected_box else [])
    assert count_repairs(dataset) == {expected_message: 1}


@pytest.mark.parametrize("declared_size", [(0, 0), (640, 480), ("", "")])
def test_load_data_wrong_declared_size_uses_image_size(declared_size, tmp_path):
    writers.write_tib_net(tmp_path, SMALL_SET)
    content = format_voc_file([("drone", (1.5, 2.25, 8.5, 9))], declared_size)
    write_file(tmp_path / "Annotations/c.xml", content)
    (sample,) = load_data(tmp_path).get_split("val")
    assert sample.size == (96, 64)
    assert sample.boxes.tolist() == [[2.5, 3.25, 8.5, 9]]


def test_load_data_image_truncated_after_caching_is_dropped(tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    load_data(tmp_path)
    image_path = tmp_path / "images/train/b.jpg"
    write_file(image_path, image_path.read_bytes()[:-900])
    dataset = load_data(tmp_path)
    assert str(image_path) in dataset.validation_log["unreadable image, left out"][0]
    assert "b" not in describe_dataset(dataset)["train"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("is_annotated_upright", [True, False])
def test_load_data_exif_rotation_gives_upright_box(orientation, is_annotated_upright, tmp_path):
    stored_image = np.zeros((64, 96), np.uint8)
    stored_image[8:16, 16:40] = 255
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = orientation
    Image.fromarray(stored_image).save(tmp_path / "a.jpg", exif=exif)
    rows, columns = np.nonzero(read_image(tmp_path / "a.jpg")[..., 0] > 128)
    upright_box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    if is_annotated_upright:
        content = format_voc_file([("drone", upright_box)], (64, 96))
    else:
        content = format_voc_file([("drone", (16, 8, 40, 16))], (96, 64))
    write_file(tmp_path / "a.xml", content)
    (sample,) = load_data(tmp_path).get_split("all")
    assert sample.size == (64, 96)
    assert sample.boxes.tolist() == [upright_box]


def test_load_data_several_directories_merges_classes_in_order(data_roots):
    dataset = load_data(data_roots)
    dataset_indices = {
        sample.path.stem: sample.dataset_index for sample in dataset.get_split("train")
    }
    assert dataset.classes == ("drone", "bird", "UAV")
    assert dataset_indices == {"a": 0, "b": 0, "empty": 0, "uav_train": 1, "lamp": 2}


def test_load_data_rename_and_ignore_options_leave_one_class(data_roots):
    dataset = load_data(data_roots, DataOptions(rename=[("uav", "drone")], ignore=["Bird"]))
    box_counts = {sample.path.stem: len(sample.boxes) for sample in dataset.get_split("train")}
    assert dataset.classes == ("drone",)
    assert box_counts == {"a": 1, "b": 0, "empty": 0, "uav_train": 1, "lamp": 0}


def test_load_data_loose_option_marks_only_its_directory(data_roots):
    dataset = load_data(data_roots, DataOptions(loose=[str(data_roots[1])]))
    assert [sample.path.stem for sample in dataset.get_split("train") if sample.loose] == [
        "uav_train"
    ]


def test_load_data_unknown_ignored_class_raises(data_roots):
    with pytest.raises(UserError, match="no class is called 'brid'"):
        load_data(data_roots, DataOptions(ignore=["brid"]))


def test_load_data_labels_in_unsupported_format_raises(tmp_path):
    writers.write_ultralytics(tmp_path / "yolo", SMALL_SET)
    write_images(tmp_path, ["csv/a.jpg"])
    write_file(tmp_path / "csv/boxes.csv", "a.jpg,1,1,5,5")
    with pytest.raises(UserError, match="found no labels"):
        load_data([tmp_path / "yolo", tmp_path / "csv"])


@pytest.mark.parametrize(
    ("name", "value"), [("format", "csv"), ("split_by", "x"), ("frame_step", 0), ("split_seed", -1)]
)
def test_data_options_invalid_value_raises_with_name_and_value(name, value):
    with pytest.raises(UserError, match=f"{name} .*{value}"):
        DataOptions(**{name: value})
