import json
from collections import Counter

import numpy as np
import pytest

from dtd_yolo.data.convert import write_coco_dataset
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.formats import anti_uav, drone_vs_bird, halmstad, voc
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.split_files import apply_split_lists, find_split_lists
from dtd_yolo.data.validation_log import ValidationLog
from tests.data.writers import format_voc_object, format_yolo_rows, write_images
from tests.helpers import write_file

# The default model's AP50 on the campus test split. INT8 kernels vary slightly between CPUs.
CAMPUS_AP50 = 0.819
AP_TOLERANCE = 0.01


def link_image(sample, directory):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / sample.path.name).symlink_to(sample.path)


def write_yolo_copy(dataset, root):
    write_file(root / "data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [drone]")
    for split, samples in dataset.splits.items():
        directory = root / split.replace("val", "valid")
        for sample in samples:
            rows = format_yolo_rows([("drone", box) for box in sample.boxes.tolist()], sample.size)
            write_file(directory / f"labels/{sample.stem}.txt", rows)
            link_image(sample, directory / "images")


def write_voc_copy(dataset, root):
    for split, samples in dataset.splits.items():
        for sample in samples:
            nodes = "".join(map(format_voc_object, sample.boxes.tolist()))
            write_file(root / f"{split}/xml/{sample.stem}.xml", f"<annotation>{nodes}</annotation>")
            link_image(sample, root / split / "img")


def concatenate_boxes(dataset):
    return np.concatenate([sample.boxes for sample in dataset.get_split("all")])


def measure_ap50(dtd, root):
    return dtd("test", "shipped", "--data", root, "--json").records[0]["AP50"]


def test_halmstad_real_files_give_reference_counts(real_data):
    file_index = FileIndex(real_data / "halmstad")
    log = ValidationLog()
    annotations = halmstad.load_annotations(file_index, log).annotations
    annotations = apply_split_lists(annotations, find_split_lists(file_index), log)
    frame_counts = Counter(annotation.split for annotation in annotations)
    box_counts = Counter(
        obj.class_name
        for annotation in annotations
        if annotation.split == "train"
        for obj in annotation.objects
    )
    assert frame_counts == {"train": 48781, "val": 7516, "test": 11920}
    assert box_counts == {"drone": 24001, "bird": 13432, "airplane": 8180, "helicopter": 5514}
    assert all(annotation.is_loose for annotation in annotations)


def test_drone_vs_bird_real_files_give_listed_objects(real_data):
    label_files = list((real_data / "formats/drone_vs_bird").iterdir())
    assert label_files
    for label_file in label_files:
        rows = [line.split() for line in label_file.read_text().splitlines()]
        frames = drone_vs_bird.read_label_file(label_file)
        object_counts = [(frame_index, len(objects)) for frame_index, objects in frames]
        assert object_counts == [(int(row[0]), int(row[1])) for row in rows]
        left, top, width, height = map(int, next(row for row in rows if len(row) > 2)[2:6])
        first_object = next(objects[0] for _, objects in frames if objects)
        assert first_object.class_name == "drone"
        assert first_object.box == (left, top, left + width, top + height)


def test_anti_uav_real_files_give_one_object_per_exist_flag(real_data):
    label_files = list((real_data / "formats/anti_uav").iterdir())
    assert label_files
    for label_file in label_files:
        content = json.loads(label_file.read_text())
        frames = anti_uav.parse_frames(content, label_file, ValidationLog())
        assert list(map(len, frames)) == content["exist"]


def test_voc_real_labelimg_file_is_zero_based(real_data):
    (label_file,) = (real_data / "formats/voc").iterdir()
    voc_file = voc.read_label_file(label_file, ValidationLog())
    ((obj, _),) = voc_file.objects
    assert obj.class_name == "drone"
    assert obj.box == (694, 285, 970, 518)
    assert voc_file.is_zero_based


def test_yolo_real_roboflow_yaml_gives_class_and_splits(real_data, tmp_path):
    write_file(tmp_path / "data.yaml", (real_data / "formats/roboflow/data.yaml").read_bytes())
    for split in ("train", "valid", "test"):
        write_images(tmp_path, [f"{split}/images/a.jpg"])
        write_file(tmp_path / f"{split}/labels/a.txt", "0 .5 .5 .2 .2")
    dataset = load_data(tmp_path)
    assert dataset.classes == ("0",)
    assert list(dataset.splits) == ["train", "val", "test"]


def test_dtd_test_campus_gives_reference_ap(real_data, dtd):
    assert measure_ap50(dtd, real_data / "campus") == pytest.approx(CAMPUS_AP50, abs=AP_TOLERANCE)


@pytest.mark.parametrize("write_copy", [write_coco_dataset, write_yolo_copy, write_voc_copy])
def test_load_data_campus_in_another_format_gives_same_boxes_and_ap(
    write_copy, real_data, tmp_path, dtd
):
    campus = load_data(real_data / "campus")
    write_copy(campus, tmp_path)
    copy = load_data(tmp_path)
    assert [len(samples) for samples in copy.splits.values()] == [478, 50, 127]
    assert concatenate_boxes(copy) == pytest.approx(concatenate_boxes(campus), abs=1e-3)
    assert measure_ap50(dtd, tmp_path) == pytest.approx(CAMPUS_AP50, abs=AP_TOLERANCE)
