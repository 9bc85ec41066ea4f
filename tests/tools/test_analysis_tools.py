"""The scripts of `tools/`, run in this process."""

import io
import json
import pickle
import re
import runpy
import shutil
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from matplotlib import pyplot
from mmengine.utils import ProgressBar

from dtd_yolo.cli.main import main
from dtd_yolo.data.loading import load_data
from tests.helpers import run_training, write_file

TOOLS_DIRECTORY = Path(__file__).parents[2] / "tools"


@pytest.fixture
def run_tool(monkeypatch):
    # Its default stream is the `sys.stdout` at import time, which an earlier test may have closed.
    monkeypatch.setattr("mmengine.utils.ProgressBar", partial(ProgressBar, file=io.StringIO()))

    def run(name, *arguments):
        path = next(TOOLS_DIRECTORY.rglob(f"{name}.py"))
        monkeypatch.setattr(sys, "argv", [str(path), *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            runpy.run_path(str(path), run_name="__main__")
        return exit_info.value.code

    yield run
    pyplot.close("all")


@pytest.fixture(scope="module")
def prediction_records(checkpoint, synthetic_dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("predictions") / "predictions.pkl"
    arguments = ["test", checkpoint, "--data", synthetic_dataset, "--out", path]
    assert main(list(map(str, arguments))) == 0
    return pickle.loads(path.read_bytes())


@pytest.fixture(scope="module")
def log_path(synthetic_dataset, tmp_path_factory):
    """The log of two epochs of three steps, of which only the second is validated."""
    work_dir = tmp_path_factory.mktemp("run")
    options = [
        "default_hooks.logger.interval=1",
        "train_cfg.val_interval=2",
        "default_hooks.mining.interval=100",
    ]
    assert run_training("dtd-fast", synthetic_dataset, work_dir, *options, epochs=2, steps=3) == 0
    (path,) = work_dir.glob("*/vis_data/scalars.json")
    return path


@pytest.fixture
def plotted_lines(monkeypatch):
    """The x and y values of each line of the saved figure, by label."""
    lines = {}
    save_figure = pyplot.savefig

    def record_lines(*args, **kwargs):
        for line in pyplot.gca().get_lines():
            lines[line.get_label()] = (list(line.get_xdata()), list(line.get_ydata()))
        save_figure(*args, **kwargs)

    monkeypatch.setattr(pyplot, "savefig", record_lines)
    return lines


def read_logged_values(log_path, key):
    records = map(json.loads, log_path.read_text().splitlines())
    return [record[key] for record in records if key in record]


def write_predictions(records):
    return write_file(Path("predictions.pkl"), pickle.dumps(records))


def get_plotted_matrix():
    """Return the current figure's percentages, by true class and predicted class."""
    axes = pyplot.gcf().axes[0]
    names = [label.get_text() for label in axes.get_yticklabels()]
    rows = axes.images[0].get_array().tolist()
    return {name: dict(zip(names, row, strict=True)) for name, row in zip(names, rows, strict=True)}


def test_test_script_out_and_show_dir_write_files(run_tool, checkpoint, synthetic_dataset):
    outputs = ["--out", "predictions.pkl", "--show-dir", "images"]
    assert run_tool("test", checkpoint, "--data", synthetic_dataset, *outputs) == 0
    records = pickle.loads(Path("predictions.pkl").read_bytes())
    expected_paths = [str(sample.path) for sample in load_data(synthetic_dataset).get_split("test")]
    assert [record["img_path"] for record in records] == expected_paths
    assert any(Path("images").rglob("*.jpg"))


def test_test_script_tta_changes_score(run_tool, checkpoint, synthetic_dataset, capsys):
    reports = []
    for flags in ([], ["--tta"]):
        assert run_tool("test", checkpoint, "--data", synthetic_dataset, "--json", *flags) == 0
        reports.append(json.loads(capsys.readouterr().out))
    assert reports[1]["AP50"] > 0.7
    assert reports[1]["AP50_95"] != reports[0]["AP50_95"]


def test_get_flops_script_packaged_name_prints_cost(run_tool, capsys):
    assert run_tool("get_flops", "yolov4-tiny", "--shape", 480, 640, "--json") == 0
    assert json.loads(capsys.readouterr().out)["gflops"] == pytest.approx(12.09, abs=0.01)


def browse_training_samples(run_tool, config, dataset, directory, *cfg_options):
    arguments = ["--data", dataset, "--output-dir", directory, "--not-show", "--num-images", 4]
    if cfg_options:
        arguments += ["--cfg-options", *cfg_options]
    assert run_tool("browse_dataset", config, *arguments) == 0
    return [cv2.imread(str(path)) for path in sorted(Path(directory).iterdir())]


def test_browse_dataset_crop_recipe_draws_magnified_crops(run_tool, synthetic_dataset):
    crop_size = "train_dataloader.batch_sampler.crop_size=96"
    images = browse_training_samples(run_tool, "dtd-fast", synthetic_dataset, "crops", crop_size)
    assert [image.shape for image in images] == [(480, 480, 3)] * 4


def test_browse_dataset_pipeline_option_changes_images(run_tool, synthetic_dataset):
    clouds = "train_dataloader.dataset.pipeline.1.prob=1"
    default_images = browse_training_samples(run_tool, "dtd-fast", synthetic_dataset, "default")
    repeated_images = browse_training_samples(run_tool, "dtd-fast", synthetic_dataset, "repeated")
    cloud_images = browse_training_samples(run_tool, "dtd-fast", synthetic_dataset, "cloud", clouds)
    assert np.array_equal(default_images, repeated_images)
    assert not np.array_equal(default_images, cloud_images)


def test_browse_dataset_paper_recipe_draws_mosaics(run_tool, synthetic_dataset):
    images = browse_training_samples(run_tool, "drone-vs-bird_416x234", synthetic_dataset, "mosaic")
    assert [image.shape for image in images] == [(234, 416, 3)] * 4


def test_browse_dataset_output_inside_data_is_refused(run_tool, synthetic_dataset, capsys):
    arguments = ["--data", synthetic_dataset, "--output-dir", synthetic_dataset / "crops"]
    assert run_tool("browse_dataset", "dtd-fast", *arguments, "--not-show") == 1
    assert "inside the data" in capsys.readouterr().err


def test_browse_dataset_help_lists_both_sets_of_options(run_tool, capsys):
    assert run_tool("browse_dataset", "--help") == 0
    help_text = capsys.readouterr().out
    assert "--data DIR" in help_text
    assert "--show-interval" in help_text


@pytest.mark.parametrize(
    ("key", "logged_key", "expected_x"),
    [
        ("loss", "loss", list(range(1, 7))),
        ("AP50", "drone/AP50", [2]),
        ("drone/score_thr", "drone/score_thr", [2]),
        ("bbox_mAP", "drone/AP50_95", [2]),
    ],
)
def test_analyze_logs_plot_curve_draws_logged_values(
    run_tool, log_path, plotted_lines, key, logged_key, expected_x
):
    assert run_tool("analyze_logs", "plot_curve", log_path, "--keys", key, "--out", "a.png") == 0
    expected_line = (expected_x, read_logged_values(log_path, logged_key))
    assert plotted_lines == {key: expected_line}
    assert cv2.imread("a.png") is not None


def test_analyze_logs_unknown_key_lists_logged_keys(run_tool, log_path, capsys):
    assert run_tool("analyze_logs", "plot_curve", log_path, "--keys", "accuracy") == 1
    assert "loss_bbox" in capsys.readouterr().err


@pytest.mark.parametrize("content", ["", "epoch 1/2", "[1, 2]"])
def test_analyze_logs_invalid_file_is_refused(run_tool, capsys, content):
    assert run_tool("analyze_logs", "plot_curve", write_file(Path("a.json"), content)) == 1
    assert "scalars.json" in capsys.readouterr().err


def test_analyze_logs_cal_train_time_prints_mean(run_tool, log_path, capsys):
    assert run_tool("analyze_logs", "cal_train_time", log_path) == 0
    assert re.search(r"average iter time: \d+\.\d+ s/iter", capsys.readouterr().out)


def test_confusion_matrix_reordered_subset_is_matched_by_path(
    run_tool, prediction_records, synthetic_dataset
):
    path = write_predictions(prediction_records[:0:-1])
    arguments = ["dtd-fast", path, "matrix", "--data", synthetic_dataset]
    assert run_tool("confusion_matrix", *arguments) == 0
    assert get_plotted_matrix()["drone"]["drone"] > 70
    assert cv2.imread("matrix/confusion_matrix.png").shape[1] >= 900


def test_confusion_matrix_other_class_order_is_matched_by_name(
    run_tool, prediction_records, synthetic_dataset
):
    records = []
    for record in prediction_records:
        instances = record["pred_instances"]
        shifted_instances = {**instances, "labels": instances["labels"] + 1}
        records.append(record | {"classes": ("bird", "Drone"), "pred_instances": shifted_instances})
    arguments = ["dtd-fast", write_predictions(records), "matrix", "--data", synthetic_dataset]
    assert run_tool("confusion_matrix", *arguments) == 0
    matrix = get_plotted_matrix()
    assert list(matrix) == ["bird", "drone", "background"]
    assert matrix["drone"]["drone"] > 70


def test_confusion_matrix_other_data_is_refused(
    run_tool, prediction_records, synthetic_dataset, capsys
):
    path = write_predictions(prediction_records)
    other_dataset = shutil.copytree(synthetic_dataset, "other")
    assert run_tool("confusion_matrix", "dtd-fast", path, "matrix", "--data", other_dataset) == 1
    assert "not in the data" in capsys.readouterr().err


@pytest.mark.parametrize("content", [b"", b"text", pickle.dumps([]), pickle.dumps([1])])
def test_confusion_matrix_invalid_predictions_are_refused(
    run_tool, synthetic_dataset, capsys, content
):
    path = write_file(Path("predictions.pkl"), content)
    arguments = ["dtd-fast", path, "matrix", "--data", synthetic_dataset]
    assert run_tool("confusion_matrix", *arguments) == 1
    assert "--out FILE.pkl" in capsys.readouterr().err


def test_analyze_results_missed_object_is_drawn_as_bad(
    run_tool, prediction_records, synthetic_dataset
):
    samples = load_data(synthetic_dataset).get_split("test")
    good_record, bad_record = [
        record
        for record, sample in zip(prediction_records, samples, strict=True)
        if len(sample.boxes)
    ][:2]
    no_instances = {key: values[:0] for key, values in bad_record["pred_instances"].items()}
    path = write_predictions([bad_record | {"pred_instances": no_instances}, good_record])
    arguments = ["dtd-fast", path, "examples", "--data", synthetic_dataset, "--topk", 1]
    assert run_tool("analyze_results", *arguments) == 0
    (good_path,) = Path("examples/good").iterdir()
    (bad_path,) = Path("examples/bad").iterdir()
    assert good_path.name.startswith(Path(good_record["img_path"]).stem)
    assert bad_path.name == f"{Path(bad_record['img_path']).stem}_0.0.jpg"
