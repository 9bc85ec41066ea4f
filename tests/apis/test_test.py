import shutil
from pathlib import Path

import pytest
import torch
from mmengine.fileio import load

from dtd_yolo import Detector
from dtd_yolo.media.images import read_image
from tests.data import writers
from tests.engine.tiny_runs import TINY_DATA, build_tiny_arguments, read_checkpoint


def test_test_command_report_has_unprefixed_keys_and_files_are_written(
    checkpoint, synthetic_dataset, dtd
):
    flags = ["--json", "--show-dir", "shown", "--work-dir", "logs"]
    (report,) = dtd("test", checkpoint, "--data", synthetic_dataset, *flags).records
    assert report["AP50"] > 0.8
    assert report["score_thr"] == read_checkpoint(checkpoint)["meta"]["score_thr"]
    assert not [key for key in report if "/" in key]
    assert Path("shown/pr_curve.png").exists()
    assert len(list(Path("shown").glob("*.jpg"))) == 12
    (metrics_file,) = Path("logs").glob("*/*.json")
    assert load(metrics_file)["drone/AP50"] == pytest.approx(report["AP50"])


def test_test_command_reads_checkpoint_once(checkpoint, dtd, monkeypatch):
    paths = []
    load_checkpoint = torch.load
    monkeypatch.setattr(
        torch,
        "load",
        lambda path, *args, **kwargs: paths.append(path) or load_checkpoint(path, *args, **kwargs),
    )
    assert dtd("test", checkpoint, "--data", TINY_DATA).status == 0
    assert paths == [checkpoint]


def test_test_command_split_option_equals_split_flag(checkpoint, synthetic_dataset, dtd):
    arguments = ["test", checkpoint, "--data", synthetic_dataset, "--json"]
    (report,) = dtd(*arguments, "--cfg-options", "test_dataloader.dataset.split=val").records
    assert report["split"] == "val"
    assert report == dtd(*arguments, "--split", "val").records[0]


def test_test_command_tta_merges_flipped_view_into_dumped_predictions(checkpoint, dtd):
    arguments = ["test", checkpoint, "--data", TINY_DATA, "--split", "train", "--json"]
    (report,) = dtd(*arguments, "--tta", "--out", "out.pkl").records
    assert report["AP50"] > 0.8
    detector = Detector(checkpoint, 0.01, device="cpu")
    for record in load("out.pkl"):
        assert record["classes"] == ("drone",)
        image = read_image(Path(record["img_path"]))
        scores = [*detector(image).scores, *detector(image[:, ::-1]).scores]
        actual = record["pred_instances"]["scores"].tolist()
        assert max(actual, default=0) == pytest.approx(max(scores, default=0), abs=1e-3)


def test_test_command_directory_named_test_is_scored_whole(checkpoint, dtd):
    for name in ("images", "labels"):
        shutil.copytree(TINY_DATA / name / "train", Path("test", name))
    shutil.copy(TINY_DATA / "classes.txt", "test")
    (report,) = dtd("test", checkpoint, "--data", "test", "--json").records
    assert (report["split"], report["images"]) == ("all", 8)


def test_test_command_training_options_apply_only_to_the_same_data(tmp_path, dtd):
    writers.write_ultralytics(tmp_path, writers.SMALL_SET)
    flags = ["--ignore", "bird", "--loose", tmp_path, "--format", "yolo"]
    assert dtd(*build_tiny_arguments("run", *flags, data=tmp_path)).status == 0
    assert "centre_AP" in dtd("test", "run/best.pth", "--json").records[0]
    assert "AP50" in dtd("test", "run/best.pth", "--data", TINY_DATA, "--json").records[0]


def test_test_command_config_of_another_model_is_refused(checkpoint, dtd):
    outcome = dtd("test", "yolov4-tiny", checkpoint, "--data", TINY_DATA)
    assert outcome.status == 1
    assert "bbox_head" in outcome.err


@pytest.mark.parametrize("flags", [["--tta"], ["--out", "a.pkl"], ["--cfg-options", "device=cpu"]])
def test_test_command_checkpoint_flag_with_exported_model_is_refused(flags, dtd):
    assert f"error: {flags[0]}" in dtd("test", "shipped", "--data", TINY_DATA, *flags).err
