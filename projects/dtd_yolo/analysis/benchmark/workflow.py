"""The stages of a benchmark: load the data, train, evaluate, time and report."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from dtd_yolo.analysis.benchmark.comparison import Comparison
from dtd_yolo.analysis.benchmark.entries import BenchmarkEntry, TrainingRun, create_entries
from dtd_yolo.analysis.benchmark.job_pool import TrainingJobPool
from dtd_yolo.analysis.benchmark.options import BenchmarkOptions
from dtd_yolo.analysis.benchmark.report import HTML_REPORT_NAME, archive_report, write_report
from dtd_yolo.analysis.benchmark.results import BenchmarkResult, FailureLog
from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.data.digests import TrainedImages
from dtd_yolo.data.loading import load_data, require_boxes
from dtd_yolo.data.summary import print_summary
from dtd_yolo.engine.allocator import reuse_freed_memory
from dtd_yolo.engine.devices import choose_device
from dtd_yolo.utils.fileio import check_outside_data_directories
from dtd_yolo.utils.progress import console


def _train_entries(
    entries: Sequence[BenchmarkEntry], job_pool: TrainingJobPool, failure_log: FailureLog
) -> set[TrainingRun]:
    """Train the runs of `entries`, and return those that succeeded."""
    runs = list(dict.fromkeys(run for entry in entries for run in entry.runs))
    errors = job_pool.train_runs(runs)
    for run, error in errors.items():
        failure_log.record_error(run.name, error)
    return set(runs) - errors.keys()


def _read_trained_images(runs: Iterable[TrainingRun]) -> TrainedImages:
    trained_images = TrainedImages()
    for run in runs:
        checkpoint = load_from_file(str(run.checkpoint_path))
        trained_images |= TrainedImages.from_metadata(checkpoint["meta"])
    return trained_images


def run_benchmark(options: BenchmarkOptions) -> BenchmarkResult:
    """Train, evaluate and time every config, and write the report to the output directory.

    An error in one config is listed in the result's `failures`. If no config gives a row, no
    report is written, so that an earlier one stays in place.
    """
    device = choose_device(options.device)
    dataset = load_data(list(options.data_directories), options.data_options)
    print_summary(dataset)
    require_boxes(dataset)
    split_samples = dataset.get_split(options.split)
    check_outside_data_directories(options.output_directory, dataset.formats)
    reuse_freed_memory()

    failure_log = FailureLog()
    entries = create_entries(options, failure_log)
    trained_runs = _train_entries(entries, TrainingJobPool(dataset, options.num_jobs), failure_log)
    # Every row is scored on the same images: those that no run was trained on.
    trained_images = _read_trained_images(trained_runs)
    samples, trained_on_fields = trained_images.select_samples(split_samples, options.split)
    comparison = Comparison(samples, dataset.classes, options.frame_size, device, failure_log)
    for entry in entries:
        if trained_runs.issuperset(entry.runs):
            comparison.add_entry(entry)
    comparison.add_latencies()

    libraries = ["torch", "mmdet", "openvino"] if device.type == "cpu" else ["torch", "mmdet"]
    result = BenchmarkResult(
        dataset_names=[Path(directory).name for directory in options.data_directories],
        split=options.split,
        threshold_split="val" if "val" in dataset.splits else options.split,
        num_images=len(samples),
        trained_on_fields=trained_on_fields,
        budget=options.budget,
        frame_size=options.frame_size,
        library_versions={library: version(library) for library in libraries},
        rows=list(comparison.rows.values()),
        failures=failure_log.messages,
    )
    if result.rows:
        if not options.overwrite and (archive := archive_report(options.output_directory)):
            console.print(f"The earlier report is now in {archive}")
        write_report(result, comparison.evaluations, options.output_directory)
        console.print(f"Plots and example frames: {options.output_directory / HTML_REPORT_NAME}")
    return result
