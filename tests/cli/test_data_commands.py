import json
from pathlib import Path

import pytest

from dtd_yolo.config.loading import load_config
from dtd_yolo.data.anchors import read_anchor_file
from dtd_yolo.data.loading import load_data
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH
from tests.data import writers
from tests.data.writers import SMALL_SET, describe_dataset
from tests.helpers import read_directory_files, run_training, write_file

DEFAULT_REPORT_PATH = Path("work_dirs/data-report.html")
CONVERTED_LAYOUT_WRITERS = [writers.write_tib_net, writers.write_drone_vs_bird]


@pytest.fixture
def data_root(tmp_path):
    writers.write_ultralytics(tmp_path / "data", SMALL_SET)
    return tmp_path / "data"


def test_data_check_markup_in_names_is_escaped(data_root, dtd):
    class_name = '<script>alert("$x^$")</script>'
    write_file(data_root / "data.yaml", json.dumps({"names": [class_name, "bird"]}))
    write_file(data_root / "labels/val/<b>.txt", "")
    result = dtd("data", "check", data_root)
    html = DEFAULT_REPORT_PATH.read_text()
    assert f"1 {class_name}, 1 bird" in result.out
    assert "<script" not in html
    assert "<b>" not in html
    assert "&lt;b&gt;.txt" in html


def test_data_check_default_report_embeds_every_image(data_root, dtd):
    dtd("data", "check", data_root)
    html = DEFAULT_REPORT_PATH.read_text()
    plot_count = 2
    object_count = 5
    assert html.count('src="') == plot_count + object_count
    assert html.count('src="data:image/') == plot_count + object_count


def test_data_check_json_option_prints_counts_and_repairs(data_root, dtd):
    orphan = write_file(data_root / "labels/val/orphan.txt", "")
    (summary,) = dtd("data", "check", data_root, "--json").records
    assert summary["formats"] == {str(data_root): "yolo"}
    assert summary["classes"] == ["drone", "bird"]
    assert summary["splits"]["test"]["boxes"] == {"drone": 1, "bird": 1}
    assert summary["repairs"] == {"label file with no image or video, left out": [str(orphan)]}


@pytest.mark.parametrize("name", ["report.html", "notes.txt"])
def test_data_check_existing_output_file_is_refused(name, data_root, dtd):
    output_path = write_file(Path(name), "original")
    result = dtd("data", "check", data_root, "--out", output_path)
    assert result.status == 1
    assert "--overwrite" in result.err
    assert output_path.read_text() == "original"


def test_data_check_overwrite_option_replaces_output_file(data_root, dtd):
    output_path = write_file(Path("report.html"), "original")
    assert dtd("data", "check", data_root, "--out", output_path, "--overwrite").status == 0
    assert "Data report" in output_path.read_text()


def test_data_check_output_directory_with_report_gets_new_file(data_root, dtd):
    existing_report = write_file(Path("reports/data-report.html"), "original")
    assert dtd("data", "check", data_root, "--out", "reports").status == 0
    assert existing_report.read_text() == "original"
    assert "Data report" in Path("reports/data-report-2.html").read_text()


def test_data_check_unlabeled_images_fails_with_cause(tmp_path, dtd):
    writers.write_images(tmp_path, ["a.jpg"])
    result = dtd("data", "check", tmp_path)
    assert result.status == 1
    assert "no boxes" in result.err


@pytest.mark.parametrize("arguments", [("data", "check", "."), ("anchors", ".")])
def test_command_default_output_inside_data_directory_is_redirected(
    arguments, data_root, dtd, monkeypatch
):
    original_files = read_directory_files(data_root)
    monkeypatch.chdir(data_root)
    assert dtd(*arguments).status == 0
    assert read_directory_files(data_root) == original_files


@pytest.mark.parametrize(
    "arguments",
    [
        ("data", "check", ".", "--out", "report.html"),
        ("data", "convert", ".", "--out", "coco"),
        ("anchors", ".", "--out", "anchors.json"),
        ("test", "shipped", "--data", ".", "--show-dir", "images"),
        ("test", DEFAULT_CHECKPOINT_PATH, "--data", ".", "--show-dir", "images"),
        ("train", "dtd-fast", "--data", "."),
    ],
)
def test_command_output_inside_data_directory_is_refused(arguments, data_root, dtd, monkeypatch):
    original_files = read_directory_files(data_root)
    monkeypatch.chdir(data_root)
    assert "inside the data" in dtd(*arguments).err
    assert read_directory_files(data_root) == original_files


@pytest.mark.parametrize("write_layout", CONVERTED_LAYOUT_WRITERS)
def test_data_convert_loose_set_round_trips(write_layout, tmp_path, dtd):
    write_layout(tmp_path, SMALL_SET)
    assert dtd("data", "convert", tmp_path, "--loose", tmp_path, "--out", "coco").status == 0
    original = load_data(tmp_path)
    converted = load_data("coco")
    assert converted.classes == original.classes
    for sample, expected in zip(converted.get_split("all"), original.get_split("all"), strict=True):
        assert sample.boxes.tolist() == expected.boxes.tolist()
        assert sample.loose


@pytest.mark.parametrize("write_layout", CONVERTED_LAYOUT_WRITERS)
def test_data_convert_output_is_read_by_coco_dataset(write_layout, tmp_path, dtd):
    from mmdet.datasets import CocoDataset

    write_layout(tmp_path, SMALL_SET)
    assert dtd("data", "convert", tmp_path, "--out", "coco").status == 0
    dataset = CocoDataset(
        data_root="coco",
        ann_file="annotations/test.json",
        data_prefix={"img": ""},
        metainfo={"classes": ("drone", "bird")},
        pipeline=[{"type": "LoadImageFromFile"}, {"type": "mmdet.LoadAnnotations"}],
    )
    assert dataset[0]["gt_bboxes"].numpy().tolist() == [[0, 0, 96, 64], [50, 30, 53, 33]]


def test_data_convert_non_empty_output_directory_is_refused(data_root, dtd):
    existing_file = write_file(Path("coco/notes.txt"), "original")
    assert dtd("data", "convert", data_root, "--out", "coco").status == 1
    assert read_directory_files(Path("coco")) == {existing_file: b"original"}


def test_data_convert_background_split_round_trips(tmp_path, dtd):
    expected = SMALL_SET | {"test": {"sky": []}}
    writers.write_ultralytics(tmp_path, expected)
    assert dtd("data", "convert", tmp_path, "--out", "coco").status == 0
    assert describe_dataset(load_data("coco")) == expected


def test_anchors_tiny_objects_improves_on_default_anchors(synthetic_dataset, dtd):
    (report,) = dtd("anchors", synthetic_dataset, "--json").records
    assert report["fitted"]["mean_iou"] > report["stock"]["mean_iou"] + 0.2


def test_anchors_out_option_writes_anchor_file_and_plot(data_root, dtd):
    (report,) = dtd("anchors", data_root, "--out", "anchors.json", "--json").records
    assert read_anchor_file(Path("anchors.json")).tolist() == report["anchors"]
    assert Path("anchors.png").read_bytes().startswith(b"\x89PNG")


def test_train_class_name_with_special_characters_is_preserved(data_root, tmp_path, dtd):
    class_name = 'it\'s "{{ x }}" \\ [red]'
    work_dir = tmp_path / "run"
    assert run_training("dtd-fast", data_root, work_dir, "--rename", f"bird={class_name}") == 0
    assert class_name in dtd("test", work_dir / "best.pth", "--json").records[0]["AP50_by_class"]


def test_config_packaged_base_is_inherited(dtd):
    assert dtd("config", "custom.py", "--base", "dtd-fast").status == 0
    assert load_config("custom.py", []).model == load_config("dtd-fast", []).model


def test_config_existing_file_is_refused(dtd):
    write_file(Path("custom.py"), "")
    assert dtd("config", "custom.py").status == 1
