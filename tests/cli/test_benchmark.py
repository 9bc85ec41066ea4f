import io
import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from dtd_yolo.analysis.benchmark import comparison
from dtd_yolo.analysis.benchmark.job_pool import TrainingJobPool
from dtd_yolo.cli.main import main
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH, find_config
from tests.helpers import write_file

CFG_OPTIONS = ("--cfg-options", "train_dataloader.batch_size=4", "default_hooks.mining=None")
# Special characters of Markdown, HTML and matplotlib's math text.
SPECIAL_NAME = "a|<b>$x^$"


@dataclass
class BenchmarkOutput:
    directory: Path
    status: int
    result: dict
    stderr: str


@pytest.fixture(scope="module", autouse=True)
def shorten_timing():
    measure_latencies = partial(
        comparison.measure_latencies, num_rounds=1, round_seconds=0.001, delay_seconds=0
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparison, "measure_latencies", measure_latencies)
        yield


def build_arguments(dataset, output_directory, *configs, steps=2):
    options = ["--out", output_directory, "--steps", steps, "--frame", 96, 64, "--jobs", 2]
    return ["benchmark", *configs, "--data", dataset, *options, "--json", *CFG_OPTIONS]


def record_benchmark(arguments, directory):
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        status = main(list(map(str, arguments)))
    record = {"status": status, "result": json.loads(stdout.getvalue())}
    write_file(directory / "record.json", json.dumps({**record, "stderr": stderr.getvalue()}))


def read_benchmark(directory):
    return BenchmarkOutput(directory / "out", **json.loads((directory / "record.json").read_text()))


@pytest.fixture(scope="module")
def mixed_benchmark(build_shared_directory, synthetic_dataset):
    """A missing config, one that fails in training, the frozen shipped model, and a peer."""

    def run_benchmark(directory):
        base_line = f"_base_ = [{str(find_config('dtd-fast'))!r}]\n"
        frozen_config = write_file(
            directory / f"{SPECIAL_NAME}.py",
            f"{base_line}load_from = {str(DEFAULT_CHECKPOINT_PATH)!r}\n"
            "drop_classes = True\n"
            "optim_wrapper = dict(optimizer=dict(lr=0))\n",
        )
        broken_config = write_file(
            directory / "broken.py", f"{base_line}model = dict(neck=dict(type='Missing'))\n"
        )
        configs = ("absent", broken_config, frozen_config, "yolox-nano")
        record_benchmark(build_arguments(synthetic_dataset, directory / "out", *configs), directory)

    return read_benchmark(build_shared_directory("mixed_benchmark", run_benchmark))


@pytest.fixture(scope="module")
def sizes_benchmark(build_shared_directory, synthetic_dataset):
    """Two seeds at one training size and a second test size."""

    def run_benchmark(directory):
        dataset = shutil.copytree(synthetic_dataset, directory / "set{a}")
        options = ["--steps", 1, "--seeds", 2, "--sizes", 128, "--also-test-at", 64, "--jobs", 2]
        paths = ["--data", dataset, "--out", directory / "out"]
        arguments = ["benchmark", "dtd-fast", *options, *paths, "--frame", 256, 128, "--json"]
        record_benchmark([*arguments, *CFG_OPTIONS], directory)

    return read_benchmark(build_shared_directory("sizes_benchmark", run_benchmark))


@pytest.fixture
def finished_directory(mixed_benchmark, tmp_path, monkeypatch):
    """A copy of the peer's finished run and the report. Starting a worker fails the run."""
    monkeypatch.delattr(TrainingJobPool, "_run_worker")
    ignore = shutil.ignore_patterns(SPECIAL_NAME, "broken")
    return shutil.copytree(mixed_benchmark.directory, tmp_path / "out", ignore=ignore)


def test_benchmark_failing_configs_are_listed_and_others_scored(mixed_benchmark):
    assert mixed_benchmark.status == 1
    assert list(mixed_benchmark.result["failures"]) == ["absent", "broken"]
    assert [row["name"] for row in mixed_benchmark.result["rows"]] == [SPECIAL_NAME, "yolox-nano"]


def test_benchmark_worker_error_is_summarized_and_logged(mixed_benchmark):
    assert "Missing" in mixed_benchmark.result["failures"]["broken"]
    assert "Traceback" in (mixed_benchmark.directory / "broken/seed-0/failure.log").read_text()


def test_benchmark_worker_progress_is_relayed_with_run_name(mixed_benchmark):
    assert "yolox-nano: epoch 1/" in mixed_benchmark.stderr
    assert "Traceback" not in mixed_benchmark.stderr


def test_benchmark_json_output_equals_results_file(mixed_benchmark):
    stored_result = json.loads((mixed_benchmark.directory / "results.json").read_text())
    assert mixed_benchmark.result == stored_result


def test_benchmark_json_output_has_every_key_of_published_results(mixed_benchmark):
    published_path = Path(__file__).parents[2] / "benchmarks/results/race/results.json"
    published_result = json.loads(published_path.read_text())
    size_suffixes = ("under16", "16to32", "over32")
    row_keys = {key for key in published_result["rows"][1] if not key.endswith(size_suffixes)}
    assert mixed_benchmark.result.keys() >= published_result.keys()
    assert mixed_benchmark.result["rows"][1].keys() >= row_keys


def test_benchmark_row_metrics_equal_dtd_test(mixed_benchmark, dtd):
    row = mixed_benchmark.result["rows"][0]
    checkpoint_path = mixed_benchmark.directory / SPECIAL_NAME / "seed-0/best.pth"
    (report,) = dtd("test", checkpoint_path, "--json").records
    assert row["AP50"] > 0.3
    for key in ("AP50", "AP50_95", "AP50_interval", "precision", "recall"):
        assert row[key] == pytest.approx(report[key])


def test_benchmark_second_row_has_gain_over_first(mixed_benchmark):
    first_row, second_row = mixed_benchmark.result["rows"]
    assert "gain" not in first_row
    assert second_row["gain"] == pytest.approx(second_row["AP50"] - first_row["AP50"])


def test_benchmark_rows_state_initialization_and_steps(mixed_benchmark):
    rows = mixed_benchmark.result["rows"]
    assert [(row["pretrained"], row["steps"]) for row in rows] == [(True, 2), (False, 2)]


def test_benchmark_cost_is_measured_at_frame_size(mixed_benchmark):
    row = mixed_benchmark.result["rows"][1]
    assert row["shape"] == [64, 96]
    assert row["peak_mb"] > 4 * row["params"] / 1e6


@pytest.mark.parametrize(
    ("row_index", "openvino_coverage"), [(0, "array to boxes"), (1, "network alone")]
)
def test_benchmark_latencies_state_their_coverage(mixed_benchmark, row_index, openvino_coverage):
    latencies = mixed_benchmark.result["rows"][row_index]["latency"]
    coverage = {latency["runtime"]: latency["covers"] for latency in latencies}
    assert coverage == {"PyTorch": "array to boxes", "OpenVINO": openvino_coverage}


def test_benchmark_reports_escape_special_characters(mixed_benchmark):
    assert "<b>" not in (mixed_benchmark.directory / "report.html").read_text()
    assert r"| a\|\<b\>\$x^\$ |" in (mixed_benchmark.directory / "results.md").read_text()


def test_benchmark_html_report_has_six_tiles_per_row(mixed_benchmark):
    assert (mixed_benchmark.directory / "report.html").read_text().count('class="tile"') == 12


def test_benchmark_finished_run_is_reused_and_report_archived(
    mixed_benchmark, finished_directory, synthetic_dataset, dtd
):
    outcome = dtd(*build_arguments(synthetic_dataset, finished_directory, "yolox-nano"))
    archived_result = json.loads((finished_directory / "earlier-report/results.json").read_text())
    assert outcome.status == 0
    assert outcome.records[0]["rows"][0]["seeds"] == mixed_benchmark.result["rows"][1]["seeds"]
    assert archived_result == mixed_benchmark.result


@pytest.mark.parametrize(
    ("steps", "extra_arguments", "changed_key"),
    [
        (3, [], "train_cfg.limit"),
        (2, ["train_dataloader.batch_size=8"], "train_dataloader.batch_size"),
        (2, ["--rename", "drone=uav"], "data_options.rename"),
    ],
)
def test_benchmark_run_with_other_settings_is_refused(
    finished_directory, synthetic_dataset, dtd, steps, extra_arguments, changed_key
):
    arguments = build_arguments(synthetic_dataset, finished_directory, "yolox-nano", steps=steps)
    outcome = dtd(*arguments, *extra_arguments)
    assert changed_key in outcome.records[0]["failures"]["yolox-nano"]
    assert (finished_directory / "results.json").exists()


def test_benchmark_run_with_other_labels_is_refused(finished_directory, synthetic_dataset, dtd):
    dataset = shutil.copytree(synthetic_dataset, Path(synthetic_dataset.name))
    min((dataset / "labels/train").iterdir()).write_text("0 0.5 0.5 0.1 0.1\n")
    outcome = dtd(*build_arguments(dataset, finished_directory, "yolox-nano"))
    assert "labels have changed" in outcome.records[0]["failures"]["yolox-nano"]


def test_benchmark_config_with_own_data_root_is_refused(synthetic_dataset, tmp_path, dtd):
    arguments = build_arguments(synthetic_dataset, tmp_path, "dtd-fast")
    outcome = dtd(*arguments, "train_dataloader.dataset.data_root=other")
    assert "sets data_root" in outcome.records[0]["failures"]["dtd-fast"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dtd-fast", "other/dtd-fast.py"], "two configs are named dtd-fast"),
        (["dtd-fast", "--cfg-options", "randomness.seed=1"], "randomness.seed"),
        (["dtd-fast", "--cfg-options", "data_options.split_seed=1"], "data_options.split_seed"),
    ],
)
def test_benchmark_invalid_options_are_refused(synthetic_dataset, dtd, arguments, message):
    outcome = dtd("benchmark", *arguments, "--data", synthetic_dataset)
    assert outcome.status == 1
    assert message in outcome.err


def test_benchmark_sizes_give_one_row_each(sizes_benchmark):
    assert [(row["name"], row["shape"]) for row in sizes_benchmark.result["rows"]] == [
        ("dtd-fast@128", [64, 128]),
        ("dtd-fast@128, tested at 64", [32, 64]),
    ]


def test_benchmark_first_row_at_test_size_has_no_gain(sizes_benchmark):
    assert "gain" not in sizes_benchmark.result["rows"][1]


def test_benchmark_seeds_give_one_run_each(sizes_benchmark):
    resolved_config = sizes_benchmark.directory / "dtd-fast@128/seed-1/resolved_config.py"
    assert len(sizes_benchmark.result["rows"][0]["seeds"]) == 2
    assert "seed=1" in resolved_config.read_text()


def test_benchmark_dataset_name_with_braces_is_printed_verbatim(sizes_benchmark):
    assert "images of set{a}." in (sizes_benchmark.directory / "results.md").read_text()
