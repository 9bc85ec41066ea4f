"""Writing a benchmark's result as JSON, Markdown, plots and an HTML page."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import LogLocator, NullFormatter

from dtd_yolo.analysis.benchmark.accuracy import EntryEvaluation
from dtd_yolo.analysis.benchmark.results import BenchmarkResult
from dtd_yolo.analysis.benchmark.tables import (
    METRIC_TITLES,
    build_tables,
    describe_method,
    format_markdown,
)
from dtd_yolo.data.structures import Sample, sample_evenly
from dtd_yolo.media.images import fit_image, read_image
from dtd_yolo.reports.html import encode_data_url, encode_jpeg_data_url, render_page
from dtd_yolo.structures.detections import Detections
from dtd_yolo.utils.fileio import UniquePathAllocator, write_atomically
from dtd_yolo.visualization.annotators import (
    GROUND_TRUTH_COLOR,
    PALETTE,
    draw_annotations,
    draw_outline,
)
from dtd_yolo.visualization.plots import create_axes, render_png

NUM_EXAMPLE_FRAMES = 6
TILE_SIZE = (400, 400)
# Pixels between a ground-truth box and its outline, so that a detection does not hide it.
GT_OUTLINE_MARGIN = np.array([-5, -5, 5, 5])
MARKERS = "osD^vP<X>*"
HTML_REPORT_NAME = "report.html"
REPORT_FILE_PATTERNS = ("results.json", "results.md", HTML_REPORT_NAME, "speed-*.png")


def plot_accuracy_against_latency(result: BenchmarkResult, runtime: str) -> bytes:
    """Return a PNG with one point per row. The rows of one model share a color and a marker."""
    timed_rows = result.group_latencies_by_runtime()[runtime]
    model_names = list(dict.fromkeys(row.model_name for row in result.rows))
    width, height = result.frame_size
    metric_title = METRIC_TITLES[result.rows[0].accuracy.metric_name]
    axes = create_axes(f"ms for a {width}×{height} frame", metric_title)
    axes.figure.set_figwidth(8.5)  # type: ignore[union-attr]
    colormap = colormaps["tab10"]
    handles = []
    for row, latency in timed_rows:
        color_cycle, color_index = divmod(model_names.index(row.model_name), colormap.N)
        color = colormap(color_index)
        marker = MARKERS[(color_index + color_cycle) % len(MARKERS)]
        fill_style = "full" if row.name == row.model_name else "none"
        estimate = row.accuracy.primary_metric
        lower, upper = estimate.interval
        axes.vlines(latency.median_ms, 100 * lower, 100 * upper, [color], alpha=0.3)
        handles += axes.plot(
            latency.median_ms, 100 * estimate.value, marker, color=color, fillstyle=fill_style
        )
    conditions = timed_rows[0][1].conditions
    axes.set(xscale="log", title=f"{runtime}, {conditions.precision}, {conditions.hardware}")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    labels = [row.name for row, _ in timed_rows]
    for text in axes.figure.legend(handles, labels, loc="outside right center").get_texts():
        text.set(parse_math=False, size="small")
    return render_png(axes)


def _draw_tile(sample: Sample, detections: Detections) -> np.ndarray:
    image = read_image(sample.path)
    tile = fit_image(image, TILE_SIZE).copy()
    scale = tile.shape[1] / image.shape[1]
    for box in sample.boxes:
        draw_outline(tile, box * scale + GT_OUTLINE_MARGIN, GROUND_TRUTH_COLOR)
    texts = [f"{score:.2f}" for score in detections.scores]
    colors = [PALETTE[class_id % len(PALETTE)] for class_id in detections.class_ids]
    return draw_annotations(tile, detections.boxes * scale, texts, colors, image)


def _render_example_tiles(evaluations: Mapping[str, EntryEvaluation]) -> dict[str, dict[str, str]]:
    """Return data URLs by frame name and row name, of the first seed at its score threshold."""
    tile_urls: dict[str, dict[str, str]] = {}
    for row_name, entry_evaluation in evaluations.items():
        evaluation = entry_evaluation.seed_evaluations[0]
        score_thr = entry_evaluation.seed_metrics[0]["score_thr"]
        pairs = list(zip(evaluation.samples, evaluation.detections, strict=True))
        for sample, detections in sample_evenly(pairs, NUM_EXAMPLE_FRAMES):
            tile = _draw_tile(sample, detections[detections.scores >= score_thr])
            tile_urls.setdefault(sample.name, {})[row_name] = encode_jpeg_data_url(tile)
    return tile_urls


def archive_report(output_directory: Path) -> Path | None:
    """Move an earlier report's files, if any, into a new subdirectory, and return its path."""
    paths = [path for pattern in REPORT_FILE_PATTERNS for path in output_directory.glob(pattern)]
    if not paths:
        return None
    archive_directory = UniquePathAllocator().allocate_path(output_directory / "earlier-report")
    archive_directory.mkdir()
    for path in paths:
        path.rename(archive_directory / path.name)
    return archive_directory


def write_report(
    result: BenchmarkResult, evaluations: Mapping[str, EntryEvaluation], output_directory: Path
) -> None:
    json_text = json.dumps(result.to_dict(), indent=1) + "\n"
    write_atomically(output_directory / "results.json", json_text)
    write_atomically(output_directory / "results.md", format_markdown(result))
    plot_urls = {}
    for runtime in result.group_latencies_by_runtime():
        png = plot_accuracy_against_latency(result, runtime)
        write_atomically(output_directory / f"speed-{runtime.lower()}.png", png)
        plot_urls[runtime] = encode_data_url(png)
    page = render_page(
        "benchmark.html",
        method=describe_method(result),
        tables=build_tables(result),
        failures=result.failures,
        plot_urls=plot_urls,
        tile_urls=_render_example_tiles(evaluations),
    )
    write_atomically(output_directory / HTML_REPORT_NAME, page)
