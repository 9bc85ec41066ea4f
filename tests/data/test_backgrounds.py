import json
import shutil

import pytest

from dtd_yolo import UserError
from dtd_yolo.data.loading import load_data, require_boxes
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.structures import SPLITS
from dtd_yolo.data.validation_log import UNLABELED_REPAIR
from tests.data import writers
from tests.data.writers import SMALL_SET, get_boxes, write_images
from tests.helpers import make_random_image, write_file, write_timed_video


@pytest.mark.parametrize("has_empty_labels", [False, True])
@pytest.mark.parametrize("is_only_root", [False, True])
def test_load_data_background_set_keeps_its_splits(has_empty_labels, is_only_root, tmp_path):
    for split in SPLITS:
        write_images(tmp_path, [f"sky/images/{split}/{split}_sky.jpg"])
        if has_empty_labels:
            write_file(tmp_path / f"sky/labels/{split}/{split}_sky.txt", "")
    writers.write_ultralytics(tmp_path / "drones", SMALL_SET)
    roots = [tmp_path / "sky"] if is_only_root else [tmp_path / "sky", tmp_path / "drones"]
    dataset = load_data(roots)
    for split in SPLITS:
        stems = [
            sample.path.stem for sample in dataset.get_split(split) if sample.dataset_index == 0
        ]
        assert stems == [f"{split}_sky"]


def test_require_boxes_unlabeled_images_raises(tmp_path):
    write_images(tmp_path, ["a.jpg"])
    dataset = load_data(tmp_path)
    with pytest.raises(UserError, match=f"no boxes.*{tmp_path}"):
        require_boxes(dataset)


@pytest.mark.parametrize(
    ("name", "content"),
    [("data.yaml", "names: [drone]"), ("a.xml", "<annotation><object/></annotation>")],
)
def test_load_data_all_labels_dropped_raises(name, content, tmp_path):
    writers.write_ultralytics(tmp_path / "drones", SMALL_SET)
    write_images(tmp_path, ["broken/a.jpg"])
    write_file(tmp_path / "broken" / name, content)
    with pytest.raises(UserError, match=f"no (labels|boxes).*{tmp_path}/broken"):
        load_data([tmp_path / "drones", tmp_path / "broken"])


@pytest.mark.parametrize("fields", [{}, {"annotations": None}, {"annotations": []}])
def test_coco_split_without_annotations_is_unlabeled(fields, tmp_path):
    writers.write_coco(tmp_path, SMALL_SET)
    label_file = tmp_path / "annotations/instances_test2017.json"
    content = json.loads(label_file.read_text())
    del content["annotations"]
    write_file(label_file, json.dumps(content | fields))
    dataset = load_data(tmp_path)
    assert list(dataset.splits) == ["train", "val"]
    assert dataset.validation_log == {UNLABELED_REPAIR: [str(tmp_path / "test2017/d.jpg")]}


def test_yolo_split_without_label_files_is_unlabeled(tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    shutil.rmtree(tmp_path / "labels/test")
    dataset = load_data(tmp_path)
    assert list(dataset.splits) == ["train", "val"]
    assert dataset.validation_log == {UNLABELED_REPAIR: [str(tmp_path / "images/test/d.jpg")]}


def test_load_data_image_labeled_in_another_format_is_not_background(tmp_path):
    write_images(tmp_path, ["a.jpg", "b.jpg"])
    write_file(tmp_path / "a.txt", "0 .5 .5 .25 .25")
    write_file(tmp_path / "b.xml", writers.format_voc_file([("drone", (1, 1, 5, 5))]))
    assert list(get_boxes(load_data(tmp_path, DataOptions(format="yolo")))) == ["a"]


def test_load_data_unused_video_and_label_table_are_logged(tmp_path):
    writers.write_ultralytics(tmp_path, SMALL_SET)
    unused_files = [
        write_file(tmp_path / "boxes.csv", "a,1"),
        write_timed_video(tmp_path / "raw.mp4", [make_random_image(0)]),
    ]
    assert sorted(load_data(tmp_path).validation_log.values()) == [
        [str(path)] for path in unused_files
    ]
