import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo import UserError
from dtd_yolo.data.annotations import ImageAnnotation
from dtd_yolo.data.conventions import find_corner_boxes
from dtd_yolo.data.fields import parse_xywh_object
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.options import DataOptions
from tests.data.writers import format_voc_object, get_boxes, write_coco_annotations, write_images
from tests.helpers import make_random_image, write_file, write_timed_video

IMAGE_NAMES = ["0.jpg", "1.jpg", "2.jpg"]
OFFSETS = st.integers(40, 600)
SMALL_SIDES = st.integers(2, 19)


def write_coco(root, values):
    write_coco_annotations(root, [{"bbox": values}] * 3)


def write_anti_uav(root, values):
    write_images(root, IMAGE_NAMES)
    write_file(root / "IR_label.json", json.dumps({"exist": [1] * 3, "gt_rect": [values] * 3}))


def write_drone_vs_bird(root, values):
    write_timed_video(root / "a.mp4", [make_random_image(seed) for seed in range(3)])
    box = " ".join(map(str, values))
    write_file(root / "a.txt", "".join(f"{frame} 1 {box} drone\n" for frame in range(3)))


def write_voc(root, values, header=""):
    write_images(root, IMAGE_NAMES)
    content = f"<annotation>{header}{format_voc_object(values)}</annotation>"
    for index in range(3):
        write_file(root / f"{index}.xml", content)


def write_cvat(root, values):
    write_images(root, IMAGE_NAMES)
    box = '<box label="drone" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(*values)
    images = "".join(f'<image name="{name}">{box}</image>' for name in IMAGE_NAMES)
    write_file(root / "a.xml", f"<annotations>{images}</annotations>")


def write_labelme(root, values):
    write_images(root, ["a.jpg"])
    shape = {"label": "drone", "shape_type": "rectangle", "points": [values[:2], values[2:]]}
    write_file(root / "a.json", json.dumps({"shapes": [shape]}))


SIZE_FORMAT_WRITERS = [write_coco, write_anti_uav, write_drone_vs_bird]
PIXEL_FORMAT_WRITERS = [*SIZE_FORMAT_WRITERS, write_voc, write_cvat, write_labelme]


@pytest.mark.parametrize("write_dataset", PIXEL_FORMAT_WRITERS)
def test_load_data_fractions_in_pixel_format_raises(write_dataset, tmp_path):
    write_dataset(tmp_path, [0.31, 0.25, 0.38, 0.32])
    with pytest.raises(UserError, match="fractions"):
        load_data(tmp_path)


@pytest.mark.parametrize("write_dataset", PIXEL_FORMAT_WRITERS)
@pytest.mark.parametrize("value", [math.nan, math.inf, 1e308])
def test_load_data_non_finite_coordinate_raises(write_dataset, value, tmp_path):
    write_dataset(tmp_path, [10, 10, value, 20])
    with pytest.raises(UserError, match="numbers"):
        load_data(tmp_path)


@pytest.mark.parametrize("write_dataset", SIZE_FORMAT_WRITERS)
@pytest.mark.parametrize("corners", [[30, 20, 38, 26], [45, 10, 80, 40]])
def test_load_data_corners_in_size_format_raises(write_dataset, corners, tmp_path):
    write_dataset(tmp_path, corners)
    with pytest.raises(UserError, match="corners"):
        load_data(tmp_path)


def test_load_data_corner_like_sizes_with_format_option_loads(tmp_path):
    write_coco(tmp_path, [30, 20, 38, 26])
    dataset = load_data(tmp_path, DataOptions(format="coco"))
    assert get_boxes(dataset)["0"] == [[30, 20, 68, 46]]
    assert (
        "boxes that look like corners, read as sizes because of --format" in dataset.validation_log
    )


def test_coco_corner_like_sizes_confirmed_by_area_loads(tmp_path):
    write_coco_annotations(tmp_path, [{"bbox": [30, 20, 38, 26], "area": 38 * 26}] * 3)
    assert get_boxes(load_data(tmp_path))["0"] == [[30, 20, 68, 46]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"area": 15 * 15}, "corners"),
        ({"bbox_mode": 0}, "bbox_mode"),
        ({"iscrowd": math.inf}, r"annotations\[0\]"),
        ({"attributes": {"rotation": math.nan}}, "numbers"),
    ],
)
def test_coco_contradicting_field_raises(fields, message, tmp_path):
    write_coco_annotations(tmp_path, [{"bbox": [5, 5, 20, 20]} | fields])
    with pytest.raises(UserError, match=message):
        load_data(tmp_path)


def test_coco_category_id_with_two_names_raises(tmp_path):
    write_coco(tmp_path, [1, 1, 5, 5])
    content = json.loads((tmp_path / "all.json").read_text())
    content["categories"].append({"id": 1, "name": "bird"})
    write_file(tmp_path / "all.json", json.dumps(content))
    with pytest.raises(UserError, match="both 'drone' and 'bird'"):
        load_data(tmp_path)


@given(st.lists(st.tuples(OFFSETS, OFFSETS, SMALL_SIDES, SMALL_SIDES), min_size=3))
def test_find_corner_boxes_small_objects_flags_only_corners(boxes):
    def check_rows(rows):
        objects = [parse_xywh_object("drone", row, "file:1") for row in rows]
        return find_corner_boxes([(ImageAnnotation(None, objects), (640, 640))])

    assert check_rows(boxes) is None
    assert check_rows([(x, y, x + width, y + height) for x, y, width, height in boxes]) == "file:1"


@pytest.mark.parametrize("write_dataset", [write_voc, write_cvat])
def test_load_data_sizes_in_corner_format_raises(write_dataset, tmp_path):
    write_dataset(tmp_path, [60, 40, 8, 6])
    with pytest.raises(UserError, match="width, height"):
        load_data(tmp_path)


@pytest.mark.parametrize(
    ("header", "expected_left"),
    [
        ("", 29),
        ("<source><database>The VOC2007 Database</database></source>", 29),
        ("<source><annotation>CVAT</annotation></source>", 30),
        ("<!-- labelme -->", 30),
        ("<path>a.jpg</path><source><database>Unknown</database></source>", 30),
    ],
)
def test_voc_header_selects_origin(header, expected_left, tmp_path):
    write_voc(tmp_path, [30, 20, 38, 26], header)
    assert get_boxes(load_data(tmp_path))["0"][0][0] == expected_left


@pytest.mark.parametrize("corners", [[0, 5, 8, 9], [1.5, 5, 8, 9]])
def test_voc_one_zero_or_fractional_corner_leaves_whole_set_unshifted(corners, tmp_path):
    write_voc(tmp_path, [30, 20, 38, 26])
    write_file(tmp_path / "2.xml", f"<annotation>{format_voc_object(corners)}</annotation>")
    assert get_boxes(load_data(tmp_path))["0"] == [[30, 20, 38, 26]]


@pytest.mark.parametrize("flag", [math.inf, math.nan, None, 0.5])
def test_anti_uav_invalid_exist_flag_raises(flag, tmp_path):
    write_images(tmp_path, ["1.jpg"])
    write_file(tmp_path / "IR_label.json", json.dumps({"exist": [flag], "gt_rect": [[1, 1, 5, 5]]}))
    with pytest.raises(UserError, match=r"exist\[0\]"):
        load_data(tmp_path)
