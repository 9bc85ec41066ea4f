import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dtd_yolo import UserError
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.options import DataOptions
from tests.data import writers
from tests.data.writers import CLASSES, HEIGHT, SMALL_SET, WIDTH, describe_dataset, format_voc_file
from tests.helpers import read_directory_files, write_file

LAYOUT_WRITERS = [
    writers.write_ultralytics,
    writers.write_roboflow_yolo,
    writers.write_labelimg,
    writers.write_coco,
    writers.write_roboflow_coco,
    writers.write_tib_net,
    writers.write_dut_anti_uav,
    writers.write_cvat,
    writers.write_labelme,
    writers.write_drone_vs_bird,
]
CORRUPT_BYTES = [b"", b"nan", b"-", b"1e999", b"\xff", b"\0", b"[", b'"', b"null", b"\n"]


def build_interval_strategy(limit):
    return st.lists(st.integers(0, limit), min_size=2, max_size=2, unique=True).map(sorted)


BOXES = st.builds(
    lambda xs, ys: (xs[0], ys[0], xs[1], ys[1]),
    build_interval_strategy(WIDTH),
    build_interval_strategy(HEIGHT),
)
OBJECTS = st.lists(st.tuples(st.sampled_from(CLASSES), BOXES), min_size=1, max_size=4, unique=True)


def list_label_files(root):
    suffixes = (".txt", ".xml", ".json", ".yaml")
    return sorted(path for path in root.rglob("*") if path.suffix in suffixes)


@pytest.mark.parametrize("write_layout", LAYOUT_WRITERS)
@settings(max_examples=6)
@given(train_objects=OBJECTS, val_objects=OBJECTS)
def test_load_data_any_layout_returns_written_boxes_without_writing(
    write_layout, tmp_path_factory, train_objects, val_objects
):
    root = tmp_path_factory.mktemp("set")
    expected = SMALL_SET | {"train": {"a": train_objects, "empty": []}, "val": {"c": val_objects}}
    write_layout(root, expected)
    original_files = read_directory_files(root)
    assert describe_dataset(load_data(root)) == expected
    assert read_directory_files(root) == original_files


@pytest.mark.parametrize("write_layout", LAYOUT_WRITERS)
def test_load_data_windows_text_and_macos_archive_returns_written_boxes(write_layout, tmp_path):
    root = tmp_path / "数据 [1]"
    expected = SMALL_SET | {"val": {"无人机 1.5": [("drone", (4, 4, 9, 9))]}}
    write_layout(root, expected)
    for path in list_label_files(root):
        text = path.read_text()
        if re.match(r"\d", text):
            text = text.replace(" ", "\t") + "\n  \n"
        path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        write_file(path.with_name(f"._{path.name}"), b"\0\5\x16\7")
    for path in list(root.rglob("*.jpg")):
        path.rename(path.with_suffix(".JPG"))
        write_file(root / "__MACOSX" / path.name, b"\0")
    assert describe_dataset(load_data(root)) == expected


@pytest.mark.parametrize("write_layout", LAYOUT_WRITERS)
@given(data=st.data())
def test_load_data_corrupt_label_file_gives_valid_boxes_or_located_error(
    write_layout, tmp_path_factory, data
):
    root = tmp_path_factory.mktemp("set")
    write_layout(root, {split: SMALL_SET[split] for split in ("val", "train")})
    path = data.draw(st.sampled_from(list_label_files(root)))
    content = path.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    deleted_count = data.draw(st.sampled_from([0, 1, 3, 10**6]))
    inserted_bytes = data.draw(st.sampled_from(CORRUPT_BYTES))
    path.write_bytes(content[:start] + inserted_bytes + content[start + deleted_count :])
    try:
        samples = load_data(root).get_split("all")
    except UserError as error:
        assert str(root) in str(error)
    else:
        for sample in samples:
            assert (sample.boxes[:, 2:] > sample.boxes[:, :2]).all()
            assert (sample.boxes >= 0).all()
            assert (sample.boxes[:, 2:] <= sample.size).all()


@pytest.mark.parametrize(
    ("write_layout", "name", "old_text", "new_text", "message"),
    [
        (writers.write_ultralytics, "labels/test/d.txt", "1 0.", "2 0.", r"d.txt:2: class id 2"),
        (
            writers.write_ultralytics,
            "labels/test/d.txt",
            "1 0.",
            "1 51.",
            r"d.txt:2: .* like pixels",
        ),
        (
            writers.write_ultralytics,
            "labels/test/d.txt",
            "1 0.",
            "1 0,",
            r"d.txt:2: expected numbers",
        ),
        (
            writers.write_ultralytics,
            "data.yaml",
            "0: drone",
            "0: [drone",
            r"data.yaml:\d+: not valid",
        ),
        (writers.write_tib_net, "Annotations/d.xml", ">51<", ">x<", r"d.xml:4: expected 4 numbers"),
        (writers.write_tib_net, "Annotations/d.xml", "bird</name>", "bird", r"d.xml:4: not valid"),
        (writers.write_cvat, "annotations.xml", 'xtl="10"', 'xtl=""', r"annotations.xml:3: a box"),
        (writers.write_labelme, "val/c.json", '"drone",', '"drone"', r"c.json:5: not valid JSON"),
        (writers.write_drone_vs_bird, "annotations/d.txt", "0 2 ", "0 3 ", r"d.txt:1: 3 objects"),
        (writers.write_coco, "annotations/instances_val2017.json", "bbox", "b", r"s\[0\].*bbox"),
    ],
)
def test_load_data_invalid_label_raises_with_file_and_line(
    write_layout, name, old_text, new_text, message, tmp_path
):
    write_layout(tmp_path, SMALL_SET)
    label_file = tmp_path / name
    write_file(label_file, label_file.read_text().replace(old_text, new_text))
    with pytest.raises(UserError, match=message):
        load_data(tmp_path)


def test_load_data_xml_entity_raises(tmp_path):
    writers.write_tib_net(tmp_path, SMALL_SET)
    external_file = write_file(tmp_path / "external", "content")
    doctype = f'<!DOCTYPE annotation [<!ENTITY e SYSTEM "{external_file.as_uri()}">]>'
    write_file(tmp_path / "Annotations/a.xml", doctype + format_voc_file([("&e;", (1, 1, 5, 5))]))
    with pytest.raises(UserError, match=r"a.xml:1: declares XML entities"):
        load_data(tmp_path)


def test_select_format_two_matching_formats_raises(tmp_path):
    writers.write_labelimg(tmp_path, SMALL_SET)
    write_file(tmp_path / "train/a.xml", format_voc_file([("kite", (1, 1, 5, 5))]))
    with pytest.raises(UserError, match=r"yolo or voc.*--format"):
        load_data(tmp_path)


def test_select_format_format_option_selects_reader(tmp_path):
    writers.write_labelimg(tmp_path, SMALL_SET)
    write_file(tmp_path / "train/a.xml", format_voc_file([("kite", (1, 1, 5, 5))]))
    assert load_data(tmp_path, DataOptions(format="voc")).classes == ("kite",)


def test_coco_unused_supercategory_is_not_a_class(tmp_path):
    writers.write_roboflow_coco(tmp_path, SMALL_SET)
    label_file = tmp_path / "test/_annotations.coco.json"
    content = json.loads(label_file.read_text())
    for category in content["categories"]:
        category["supercategory"] = "project"
    content["categories"].append({"id": 9, "name": "project", "supercategory": "none"})
    write_file(label_file, json.dumps(content))
    assert load_data(tmp_path).classes == ("drone", "bird")


def test_coco_crowd_annotation_is_an_ignored_region(tmp_path):
    crowd = {"bbox": [0, 0, 96, 64], "iscrowd": 1}
    writers.write_coco_annotations(tmp_path, [crowd, {"bbox": [1, 1, 4, 4], "image_id": 0}])
    sample = load_data(tmp_path).get_split("all")[0]
    assert sample.ignored_boxes.tolist() == [[0, 0, 96, 64]]
    assert sample.boxes.tolist() == [[1, 1, 5, 5]]


def test_coco_float_image_id_matches_integer_id(tmp_path):
    writers.write_coco_annotations(tmp_path, [{"image_id": 0.0, "bbox": [1, 2, 8, 6]}])
    assert writers.get_boxes(load_data(tmp_path)) == {"0": [[1, 2, 9, 8]]}
