import base64
import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask

from dtd_yolo import UserError
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.shapes import (
    enclose_mask,
    enclose_rle,
    enclose_rotated_box,
    enclose_rotated_ellipse,
)
from dtd_yolo.data.validation_log import NO_BOX_REPAIR
from tests.data.writers import format_voc_object, get_boxes, write_coco_annotations, write_images
from tests.helpers import write_file

BOX = [30, 20, 50, 30]
ROTATED_BOX = [35, 15, 45, 35]
HALF_SIDES = st.floats(1, 100)
ANGLES = st.floats(-720, 720)


def enclose_rotated_points(points, degrees):
    rotated = points @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    return [*rotated.min(0), *rotated.max(0)]


def encode_runs(mask):
    pixels = np.concatenate([[0], mask.ravel("F"), [1 - mask[-1, -1]]])
    return np.diff(np.flatnonzero(np.diff(pixels)), prepend=0).tolist()


def make_mask():
    mask = np.zeros((64, 96), np.uint8)
    mask[20:30, 30:50] = 1
    return mask


def compress_mask(mask):
    return coco_mask.encode(np.asfortranarray(mask))["counts"].decode()


@given(HALF_SIDES, HALF_SIDES, ANGLES)
def test_enclose_rotated_box_any_angle_matches_rotated_corners(x, y, degrees):
    expected = enclose_rotated_points(np.array([[-x, -y], [x, -y], [x, y], [-x, y]]), degrees)
    assert enclose_rotated_box((-x, -y, x, y), degrees) == pytest.approx(expected, abs=1e-6)


@given(HALF_SIDES, HALF_SIDES, ANGLES)
def test_enclose_rotated_ellipse_any_angle_matches_rotated_outline(x, y, degrees):
    phases = np.linspace(0, 2 * np.pi, 2000)
    expected = enclose_rotated_points(np.c_[x * np.cos(phases), y * np.sin(phases)], degrees)
    assert enclose_rotated_ellipse((-x, -y, x, y), degrees) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("encode", [encode_runs, compress_mask])
@given(mask=arrays(np.uint8, (5, 7), elements=st.integers(0, 1)).filter(np.any))
def test_enclose_rle_any_mask_matches_its_pixels(encode, mask):
    assert enclose_rle({"size": [5, 7], "counts": encode(mask)}, "") == enclose_mask(mask, 0, 0)


@pytest.mark.parametrize("counts", ["1o", "é", [5, -1], [100], [math.nan]])
def test_enclose_rle_malformed_counts_raises(counts):
    with pytest.raises(UserError, match=r"a\.json:1"):
        enclose_rle({"size": [5, 7], "counts": counts}, "a.json:1")


def load_cvat_shape(root, shape):
    write_images(root, ["a.jpg"])
    box = '<box label="drone" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    write_file(
        root / "a.xml", f'<annotations><image name="a.jpg">{box}{shape}</image></annotations>'
    )
    return load_data(root)


CUBOID = (
    'xtl1="30" ytl1="22" xbl1="30" ybl1="30" xtr1="45" ytr1="22" xbr1="45" ybr1="30"'
    ' xtl2="35" ytl2="20" xbl2="35" ybl2="28" xtr2="50" ytr2="20" xbr2="50" ybr2="28"'
)
JOINTS = '<points points="30,20"/><points points="50,30"/><points points="0,0" outside="1"/>'


@pytest.mark.parametrize(
    ("tag", "attributes", "children", "expected"),
    [
        ("box", 'xtl="30" ytl="20" xbr="50" ybr="30" rotation="90"', "", ROTATED_BOX),
        ("ellipse", 'cx="40" cy="25" rx="10" ry="5"', "", BOX),
        ("ellipse", 'cx="40" cy="25" rx="10" ry="5" rotation="90"', "", ROTATED_BOX),
        ("mask", 'rle="0, 200" left="30" top="20" width="20" height="10"', "", BOX),
        ("polygon", 'points="30,20;50,20;40,30"', "", BOX),
        ("polyline", 'points="30,30;50,20"', "", BOX),
        ("points", 'points="30,20;50,30"', "", BOX),
        ("cuboid", CUBOID, "", BOX),
        ("skeleton", "", JOINTS, BOX),
    ],
)
def test_cvat_shape_gives_enclosing_box(tag, attributes, children, expected, tmp_path):
    dataset = load_cvat_shape(tmp_path, f'<{tag} label="drone" {attributes}>{children}</{tag}>')
    assert get_boxes(dataset)["a"][1] == expected


@pytest.mark.parametrize("shape", ['<tag label="drone"/>', '<points label="drone" points="3,4"/>'])
def test_cvat_shape_without_extent_is_logged(shape, tmp_path):
    assert len(load_cvat_shape(tmp_path, shape).validation_log[NO_BOX_REPAIR]) == 1


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"bbox": [30, 20, 20, 10], "attributes": {"rotation": 90}}, ROTATED_BOX),
        ({"segmentation": {"size": [64, 96], "counts": encode_runs(make_mask())}}, BOX),
        ({"segmentation": {"size": [64, 96], "counts": compress_mask(make_mask())}}, BOX),
        ({"bbox": [], "segmentation": [[30, 20, 50, 20, 40, 30]]}, BOX),
        ({"bbox": [0, 0, 0, 0], "segmentation": [[30, 20, 50, 20, 40, 30]]}, BOX),
    ],
)
def test_coco_shape_gives_enclosing_box(fields, expected, tmp_path):
    write_coco_annotations(tmp_path, [fields])
    assert get_boxes(load_data(tmp_path)) == {"0": [expected]}


@pytest.mark.parametrize(("fields", "expected"), [({"attributes": {}}, [BOX]), ({}, [])])
def test_coco_crowd_mask_is_an_object_only_from_cvat(fields, expected, tmp_path):
    rle = {"size": [64, 96], "counts": encode_runs(make_mask())}
    crowd = {"bbox": [30, 20, 20, 10], "segmentation": rle, "iscrowd": 1}
    write_coco_annotations(tmp_path, [crowd | fields, {"bbox": [1, 1, 5, 5]}])
    assert get_boxes(load_data(tmp_path))["0"] == expected


def test_coco_annotation_without_geometry_is_logged(tmp_path):
    write_coco_annotations(tmp_path, [{"bbox": []}, {"bbox": [1, 1, 5, 5]}])
    assert len(load_data(tmp_path).validation_log[NO_BOX_REPAIR]) == 1


def load_labelme_shapes(root, shapes):
    write_images(root, ["a.jpg"])
    content = {"shapes": [{"label": "drone"} | shape for shape in shapes]}
    write_file(root / "a.json", json.dumps(content))
    return load_data(root)


MASK_PNG = base64.b64encode(cv2.imencode(".png", np.ones((10, 20), np.uint8))[1]).decode()


@pytest.mark.parametrize(
    "shape",
    [
        {"shape_type": "rotation", "points": [[30, 22], [49, 20], [50, 28], [31, 30]]},
        {"shape_type": "linestrip", "points": [[30, 20], [40, 30], [50, 20]]},
        {"shape_type": "mask", "points": [[30, 20], [49, 29]], "mask": MASK_PNG},
        {"shape_type": "mask", "points": [[30, 20], [50, 30]]},
    ],
)
def test_labelme_shape_gives_enclosing_box(shape, tmp_path):
    assert get_boxes(load_labelme_shapes(tmp_path, [shape])) == {"a": [BOX]}


def test_labelme_ignore_label_is_an_ignored_region_for_every_class(tmp_path):
    shapes = [{"label": name, "points": [[1, 1], [5, 5]]} for name in ("bird", "drone")]
    shapes.append({"label": "__ignore__", "points": [BOX[:2], BOX[2:]]})
    dataset = load_labelme_shapes(tmp_path, shapes)
    (sample,) = dataset.get_split("all")
    assert dataset.classes == ("bird", "drone")
    assert sample.ignored_boxes.tolist() == [BOX, BOX]
    assert sample.ignored_class_ids.tolist() == [0, 1]


ROTATION = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"


@pytest.mark.parametrize(
    ("geometry", "expected"),
    [
        ("<polygon><x1>31</x1><y1>21</y1><x2>50</x2><y2>30</y2></polygon>", BOX),
        ("<polygon><pt><x>31</x><y>21</y></pt><pt><x>50</x><y>30</y></pt></polygon>", BOX),
        (
            "<robndbox><cx>40</cx><cy>25</cy><w>20</w><h>10</h><angle>1.570796</angle></robndbox>",
            ROTATED_BOX,
        ),
        (
            "<bndbox><xmin>31</xmin><ymin>21</ymin><xmax>50</xmax><ymax>30</ymax></bndbox>"
            + ROTATION,
            ROTATED_BOX,
        ),
    ],
)
def test_voc_shape_gives_enclosing_box(geometry, expected, tmp_path):
    write_images(tmp_path, ["a.jpg"])
    write_file(
        tmp_path / "a.xml", f"<annotation><object><name>a</name>{geometry}</object></annotation>"
    )
    assert get_boxes(load_data(tmp_path)) == {"a": [expected]}


def test_voc_object_without_box_is_logged(tmp_path):
    write_images(tmp_path, ["a.jpg"])
    objects = "<object><name>drone</name></object>" + format_voc_object([31, 21, 50, 30])
    write_file(tmp_path / "a.xml", f"<annotation>{objects}</annotation>")
    dataset = load_data(tmp_path)
    assert get_boxes(dataset) == {"a": [BOX]}
    assert len(dataset.validation_log[NO_BOX_REPAIR]) == 1


def test_voc_boxless_file_beside_boxes_is_logged(tmp_path):
    write_images(tmp_path, ["images/a.jpg"])
    write_file(
        tmp_path / "boxes/a.xml", f"<annotation>{format_voc_object([31, 21, 50, 30])}</annotation>"
    )
    boxless_file = write_file(
        tmp_path / "centers/a.xml", "<annotation><object><xc/></object></annotation>"
    )
    dataset = load_data(tmp_path)
    assert get_boxes(dataset) == {"a": [BOX]}
    assert dataset.validation_log["label file whose objects have no box, dropped"] == [
        str(boxless_file)
    ]
