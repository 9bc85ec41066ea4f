"""A benchmark's result as text tables and Markdown."""

import re
from collections.abc import Sequence

from dtd_yolo.analysis.benchmark.results import BenchmarkResult, BenchmarkRow, Estimate, Latency
from dtd_yolo.reports.evaluation_text import SIZE_TITLES

# The header row, then the body rows.
Table = list[list[str]]
# One row's cells by column title. None is a value that was not measured.
Cells = dict[str, str | None]

METRIC_TITLES = {"AP50": "AP50", "centre_AP": "Centre-hit AP"}
MARKDOWN_SPECIAL_CHARACTER = re.compile(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)")


def _format_percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{100 * fraction:.1f}"


def _format_estimate(estimate: Estimate, format_spec: str = ".1f") -> str:
    fractions = (estimate.value, *estimate.interval)
    value, lower, upper = (format(100 * fraction, format_spec) for fraction in fractions)
    return f"{value} ({lower} to {upper})"


def _format_accuracy_cells(row: BenchmarkRow) -> Cells:
    accuracy = row.accuracy
    seed_aps = [f"{100 * metrics[accuracy.metric_name]:.1f}" for metrics in accuracy.seed_metrics]
    metric_keys = {
        "AP50:95": "AP50_95",
        **{f"AP50 {title}": f"AP50{suffix}" for suffix, title in SIZE_TITLES.items() if suffix},
        "Precision": "precision",
        "Recall": "recall",
    }
    primary_title = f"{METRIC_TITLES[accuracy.metric_name]} (95% interval)"
    return {
        "Model": row.name,
        primary_title: _format_estimate(accuracy.primary_metric),
        "Each seed": ", ".join(seed_aps) if len(seed_aps) > 1 else None,
        "Gain on the row above": _format_estimate(accuracy.gain, "+.1f") if accuracy.gain else None,
        **{
            title: _format_percent(accuracy.mean_metrics.get(key))
            for title, key in metric_keys.items()
        },
    }


def _format_cost_cells(row: BenchmarkRow) -> Cells:
    cells: Cells = {
        "Model": row.name,
        "Start": "pretrained" if row.is_pretrained else "scratch",
        "Steps": f"{row.accuracy.mean_metrics['steps']:,.0f}",
        "Core-minutes": f"{row.accuracy.mean_metrics['core_minutes']:.1f}",
    }
    if row.cost is None:
        return cells
    height, width = row.cost.shape
    return cells | {
        "Parameters, M": f"{row.cost.params / 1e6:.2f}",
        "Input": f"{width}×{height}",
        "GFLOPs": f"{row.cost.gflops:.2f}",
        "File, MB": f"{row.cost.file_mb:.1f}",
        "Peak memory, MB": f"{row.cost.peak_mb:,.0f}",
    }


def _format_latency_cells(row: BenchmarkRow, latency: Latency) -> Cells:
    conditions = latency.conditions
    return {
        "Model": row.name,
        "Median ms": f"{latency.median_ms:,.1f}",
        "Runtime": f"{conditions.runtime}, {conditions.precision}",
        "Covers": conditions.covers,
        "Hardware": conditions.hardware,
    }


def _build_table(rows: Sequence[Cells]) -> Table:
    """Show a missing value as a dash, and omit a column in which every value is missing."""
    all_titles = dict.fromkeys(title for cells in rows for title in cells)
    titles = [title for title in all_titles if any(cells.get(title) for cells in rows)]
    return [titles, *([cells.get(title) or "-" for title in titles] for cells in rows)]


def build_tables(result: BenchmarkResult) -> dict[str, Table]:
    """Return the accuracy, cost and latency tables by title."""
    if not result.rows:
        return {}
    tables = {
        "Accuracy": _build_table([_format_accuracy_cells(row) for row in result.rows]),
        "Cost": _build_table([_format_cost_cells(row) for row in result.rows]),
    }
    for runtime, timed_rows in result.group_latencies_by_runtime().items():
        tables[f"Speed in {runtime}"] = _build_table(
            [_format_latency_cells(row, latency) for row, latency in timed_rows]
        )
    return tables


def describe_method(result: BenchmarkResult) -> str:
    duration = "its own schedule"
    if result.budget:
        duration = f"{result.budget.limit:g} {result.budget.unit.replace('_', '-')}"
    width, height = result.frame_size
    return (
        f"Each model was trained for {duration}, and tested on"
        f" {result.num_images:,} {result.split} images of {', '.join(result.dataset_names)}."
        " Intervals come from resampling scenes, and exclude the variance between seeds."
        f" Precision and recall are at the threshold with the best F1 on {result.threshold_split}."
        f" Cost and speed are for one {width}×{height} frame;"
        " peak memory is that of PyTorch's weights and tensors."
    )


def _escape_markdown(text: str) -> str:
    return MARKDOWN_SPECIAL_CHARACTER.sub(r"\\\g<0>", " ".join(text.split()))


def _format_markdown_table(table: Table) -> str:
    header, *body = table
    rows = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(map(_escape_markdown, cells))} |" for cells in rows)


def format_markdown(result: BenchmarkResult) -> str:
    blocks = ["# Benchmark", _escape_markdown(describe_method(result))]
    for title, table in build_tables(result).items():
        blocks += [f"## {title}", _format_markdown_table(table)]
    if result.failures:
        items = [_escape_markdown(f"- {name}: {error}") for name, error in result.failures.items()]
        blocks += ["## Failed", "\n".join(items)]
    return "\n\n".join(blocks) + "\n"
