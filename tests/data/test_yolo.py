import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo import UserError
from dtd_yolo.data.formats.yolo_rows import RowReader
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.validation_log import ValidationLog
from tests.data import writers
from tests.data.writers import SMALL_SET, describe_dataset, get_boxes, write_images
from tests.helpers import write_file


def write_yolo_dataset(root, files=None, row="1 .5 .5 .25 .25"):
    for name in "abc":
        write_images(root, [f"images/{name}.jpg"])
        write_file(root / f"labels/{name}.txt", row)
    for name, content in (files or {}).items():
        write_file(root / name, content)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 .5 .5 .1 .1 .87 1", "extra columns"),
        ("0 .5 .5 .1 .1 .87 12", "extra columns"),
        ("0 .5 .5 .1 .1 1 .87", "extra columns"),
        ("0 .5 .5 .1 .1 .87 .42", "extra columns"),
        ("0 .5 .5 .1 .1 .48 .48 .52 .52", "kpt_shape"),
        ("0 .5 .5 .1 .1 .48 .48 1 .52 .52 1", "kpt_shape"),
        ("0 .5 .5 .1 .1 .87 1 3", "found 8 values"),
        ("0 .87 .5 .5 .1 .1", "class extra cx cy w h"),
        ("0 .5 .5 .1 .1 1.57", "rotated box"),
        ("0 .8 .7 .85 .75", "corners"),
        ("0 .5 nan .1 .1", "expected numbers"),
    ],
)
def test_yolo_ambiguous_row_raises(row, message, tmp_path):
    write_yolo_dataset(tmp_path, row=row)
    with pytest.raises(UserError, match=rf"a\.txt:1: .*{message}"):
        load_data(tmp_path)


@pytest.mark.parametrize("extra", [".87", "12"])
def test_yolo_sixth_column_gives_box(extra, tmp_path):
    write_yolo_dataset(tmp_path, row=f"0 .5 .5 .25 .25 {extra}")
    assert get_boxes(load_data(tmp_path))["a"] == [[36, 24, 60, 40]]


@given(st.floats(0.2, 0.8), st.floats(0.2, 0.8), st.floats(0.005, 0.05), st.integers(4, 12))
def test_row_reader_small_polygon_gives_bounding_box(tmp_path_factory, x, y, radius, vertex_count):
    phases = np.arange(vertex_count) * 2 * np.pi / vertex_count
    points = np.c_[x + radius * np.cos(phases), y + radius * np.sin(phases)]
    row = f"0 {' '.join(map(str, points.flat))}"
    label_file = write_file(tmp_path_factory.mktemp("rows") / "a.txt", row)
    reader = RowReader(has_keypoints=False, log=ValidationLog())
    (obj,) = reader.read_file(label_file)
    reader.check_extra_columns()
    assert obj.box == pytest.approx([*points.min(0), *points.max(0)])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.yaml": "names: [drone, bird]", "labels/classes.txt": "bird\ndrone"}, "different"),
        ({"data.yaml": "names: drone, bird"}, "one string"),
        ({"data.yaml": "nc: 2\nnames: drone bird"}, "nc is 2"),
        ({"data.yaml": "names: absent.names"}, "cannot find names"),
        ({"data.yaml": "nc: 1\ntrain: images"}, "class id 1"),
        ({"data.yaml": "names: [a, b]".encode("utf-16")}, r"data\.yaml:1: not UTF-8"),
        ({"classes.txt": "\ndrone\nbird\n"}, r"classes\.txt:1: blank line"),
        ({"classes.txt": "drone,bird"}, "one class name per line"),
    ],
)
def test_yolo_ambiguous_class_names_raises(files, message, tmp_path):
    write_yolo_dataset(tmp_path, files)
    with pytest.raises(UserError, match=message):
        load_data(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "names: obj.names", "obj.names": "bird\ndrone"},
        {"data.yaml": "names: [bird, drone]", "other/coco.names": "person"},
        {"data.yaml": "nc: 2\ntrain: images", "classes.txt": "bird\ndrone"},
        {"classes.txt": "bird\n\ndrone\n\n"},
        {"classes.txt": "\ndrone"},
    ],
)
def test_yolo_unambiguous_class_names_gives_drone(files, tmp_path):
    write_yolo_dataset(tmp_path, files)
    dataset = load_data(tmp_path)
    assert dataset.classes[dataset.get_split("all")[0].class_ids[0]] == "drone"


def test_yolo_named_yaml_overrides_stale_class_list(tmp_path):
    write_yolo_dataset(
        tmp_path, {"data.yaml": "names: [drone, bird]", "classes.txt": "bird\ndrone"}
    )
    assert load_data(tmp_path / "data.yaml").classes == ("drone", "bird")


def test_yolo_yaml_without_names_gives_its_splits(tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    write_file(tmp_path / "data.yaml", "nc: 2\ntrain: images/val\nval: images/train")
    assert [sample.path.stem for sample in load_data(tmp_path).get_split("train")] == ["c"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no data.yaml or classes.txt"),
        ({"data.yaml": "train: images"}, "no names in the YAML file"),
    ],
)
def test_yolo_without_class_names_uses_class_ids(files, cause, tmp_path):
    write_yolo_dataset(tmp_path, files)
    dataset = load_data(tmp_path)
    assert dataset.classes == ("1",)
    assert f"{cause}, so classes are named by number" in dataset.validation_log


def test_yolo_nested_sets_with_different_class_names_raises(tmp_path):
    write_yolo_dataset(tmp_path / "x", {"data.yaml": "names: [drone]"}, row="0 .5 .5 .25 .25")
    write_yolo_dataset(tmp_path / "y", {"classes.txt": "bird"}, row="0 .5 .5 .25 .25")
    with pytest.raises(UserError, match="name different classes"):
        load_data(tmp_path)


def test_yolo_declared_keypoints_are_not_a_polygon(tmp_path):
    config = "train: .\nkpt_shape: [2, 2]\nnames: [drone]"
    write_yolo_dataset(tmp_path, {"data.yaml": config}, row="0 .5 .5 .25 .25 .45 .45 .55 .55")
    assert get_boxes(load_data(tmp_path))["a"] == [[36, 24, 60, 40]]


def test_yolo_yaml_python_tag_is_not_executed(tmp_path):
    marker = tmp_path / "executed"
    config = f"download: !!python/object/apply:os.mkdir [{marker}]\nnames: [a, b]"
    write_yolo_dataset(tmp_path, {"data.yaml": config})
    assert load_data(tmp_path).classes == ("a", "b")
    assert not marker.exists()


def test_yolo_yaml_boolean_and_numeric_names_stay_strings(tmp_path):
    write_yolo_dataset(tmp_path, {"data.yaml": "names: [no, 007]"})
    assert load_data(tmp_path).classes == ("no", "007")


@pytest.mark.parametrize(
    "val_path", [r"images\\valid", r"D:\\sets\\x\\images\\val", "./images/val/"]
)
def test_yolo_yaml_path_from_another_machine_is_resolved(val_path, tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    config = f'train: images/train\nval: "{val_path}"\nnames: [drone, bird]'
    write_file(tmp_path / "data.yaml", config)
    assert describe_dataset(load_data(tmp_path)) == SMALL_SET


def test_yolo_yaml_missing_path_raises_with_candidates(tmp_path):
    write_yolo_dataset(tmp_path, {"data.yaml": "train: missing/all\nnames: [drone, bird]"})
    with pytest.raises(UserError, match=rf"Tried:\n  {tmp_path}/missing/all"):
        load_data(tmp_path)


def test_yolo_yaml_with_external_split_lists_loads_their_images(tmp_path):
    root = tmp_path / "sets/sky"
    writers.write_ultralytics(root, SMALL_SET)
    for split, stems in SMALL_SET.items():
        lines = [f"./images/{split}/{stem}.jpg" for stem in stems]
        write_file(root / f"{split}.txt", "\n".join(lines))
    split_lines = "train: train.txt\nval: val.txt\ntest: test.txt"
    config = f"path: ../sets/sky\n{split_lines}\nnames: [drone, bird]"
    config_file = write_file(tmp_path / "configs/sky.yaml", config)
    assert describe_dataset(load_data(config_file)) == SMALL_SET


def test_yolo_named_yaml_overrides_data_yaml(tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    config = "train: images/val\nval: images/train\nnames: [drone, bird]"
    config_file = write_file(tmp_path / "fold.yaml", config)
    assert describe_dataset(load_data(config_file))["train"] == SMALL_SET["val"]
