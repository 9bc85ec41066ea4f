import json
import unicodedata
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo import UserError
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.names import StemIndex, normalize_name
from dtd_yolo.data.validation_log import ORPHAN_REPAIR
from tests.data import writers
from tests.data.writers import (
    format_coco_file,
    format_voc_file,
    format_yolo_rows,
    get_boxes,
    write_images,
)
from tests.helpers import write_file

NAME = "vol été 드론"
OBJECTS = [("drone", (10, 20, 30, 36))]


def decompose_name(name):
    return unicodedata.normalize("NFD", name)


def add_upload_prefix(name):
    return f"9f3a61c3-{name.replace(' ', '_')}"


def add_storage_prefix(name):
    return f"9f3a61c3__{quote(f'sky/{name}', safe='')}"


REWRITES = [decompose_name, quote, add_upload_prefix, add_storage_prefix]
LABELME_CONTENT = {"shapes": [{"label": "drone", "points": [[10, 20], [30, 36]]}]}
CVAT_IMAGE = '<image name="{}.jpg"><box label="a" xtl="10" ytl="20" xbr="30" ybr="36"/></image>'
LABEL_FILES = {
    "yolo": lambda name: (f"{name}.txt", format_yolo_rows(OBJECTS)),
    "voc": lambda name: (f"{name}.xml", format_voc_file(OBJECTS)),
    "labelme": lambda name: (f"{name}.json", json.dumps(LABELME_CONTENT)),
    "coco": lambda name: ("all.json", format_coco_file({name: OBJECTS})),
    "cvat": lambda name: ("all.xml", f"<annotations>{CVAT_IMAGE.format(name)}</annotations>"),
}


def write_label_file(directory, label_format, name):
    file_name, content = LABEL_FILES[label_format](name)
    return write_file(directory / file_name, content)


@given(st.text("aé드 1_-", min_size=1), st.sampled_from(REWRITES))
def test_stem_index_rewritten_name_resolves_to_original(stem, rewrite):
    assert StemIndex({stem, "other"}).resolve_stem(normalize_name(rewrite(stem))) == stem


def test_stem_index_different_date_prefixes_stay_unresolved():
    assert StemIndex({"20240102-sky"}).resolve_stem("20240101-sky") == "20240101-sky"


@pytest.mark.parametrize("label_format", LABEL_FILES)
@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("is_image_rewritten", [False, True])
def test_load_data_rewritten_name_is_matched(label_format, rewrite, is_image_rewritten, tmp_path):
    image_stem = rewrite(NAME) if is_image_rewritten else NAME
    label_stem = NAME if is_image_rewritten else rewrite(NAME)
    if is_image_rewritten and rewrite is add_storage_prefix:
        image_stem = f"9f3a61c3__{quote(NAME)}"
    write_images(tmp_path, [f"images/{image_stem}.jpg"])
    write_label_file(tmp_path / "labels", label_format, label_stem)
    assert get_boxes(load_data(tmp_path)) == {image_stem: [[10, 20, 30, 36]]}


@pytest.mark.parametrize("rewrite", REWRITES)
def test_split_list_rewritten_name_is_matched(rewrite, tmp_path):
    writers.write_tib_net(tmp_path, {"train": {"a": OBJECTS}, "val": {NAME: OBJECTS}})
    write_file(tmp_path / "val.txt", rewrite(NAME))
    assert [sample.path.stem for sample in load_data(tmp_path).get_split("val")] == [NAME]


def test_class_mapping_unicode_forms_give_one_class(tmp_path):
    forms = {"a": "드론", "b": decompose_name("드론")}
    objects = {stem: [(name, (1, 1, 5, 5))] for stem, name in forms.items()}
    writers.write_dut_anti_uav(tmp_path, {"train": objects})
    assert load_data(tmp_path).classes == ("드론",)


@pytest.mark.parametrize("label_format", ["yolo", "voc", "labelme"])
@pytest.mark.parametrize("label_directory", ["images", "labels", "export/boxes"])
def test_load_data_orphan_beside_unlabeled_image_raises(label_format, label_directory, tmp_path):
    write_images(tmp_path, ["images/a.jpg", "images/renamed.jpg"])
    for name in ("a", "orphan"):
        write_label_file(tmp_path / label_directory, label_format, name)
    with pytest.raises(UserError, match=r"orphan\.\w+ matches no .*renamed\.jpg has no label"):
        load_data(tmp_path)


def test_load_data_image_moved_to_another_split_raises(tmp_path):
    writers.write_ultralytics(tmp_path, writers.SMALL_SET)
    (tmp_path / "images/train/a.jpg").rename(tmp_path / "images/val/a.jpg")
    with pytest.raises(UserError, match=r"train/a\.txt matches no .*val/a\.jpg"):
        load_data(tmp_path)


@pytest.mark.parametrize(
    ("image", "content"),
    [("b.jpg", "Filmed in May."), ("negatives/b.jpg", format_yolo_rows(OBJECTS))],
)
def test_load_data_unrelated_orphan_is_logged(image, content, tmp_path):
    write_images(tmp_path, ["a.jpg", image])
    write_label_file(tmp_path, "yolo", "a")
    orphan = write_file(tmp_path / "orphan.txt", content)
    assert load_data(tmp_path).validation_log[ORPHAN_REPAIR] == [str(orphan)]


def test_coco_orphan_annotation_beside_unannotated_image_raises(tmp_path):
    box = {"bbox": [1, 1, 5, 5]}
    writers.write_coco_annotations(tmp_path, [box, box | {"image_id": "001"}])
    with pytest.raises(UserError, match=r"image_id 001.*1\.jpg has no annotation"):
        load_data(tmp_path)
