"""The text form of an evaluation report, in percent."""

from typing import Any

# The title of each size range, by metric name suffix.
SIZE_TITLES = {
    "": "all sizes",
    "_under16": "under 16 px",
    "_16to32": "16 to 32 px",
    "_over32": "over 32 px",
}
METRIC_TITLES = {"AP50": "AP50", "centre_AP": "centre-hit AP (loose boxes)"}


def format_evaluation(report: dict[str, Any]) -> str:
    """Format the report of an `Evaluation`, to which the key `split` has been added."""
    lines = [f"{report['split']}: {report['images']:,} images"]
    if "recall" in report:
        lines.append(
            f"precision {_format_percent(report['precision'])},"
            f" recall {_format_percent(report['recall'])} at a score of {report['score_thr']:g}"
        )
    lines.append(_format_false_positives(report))
    for metric_name in METRIC_TITLES:
        if metric_name in report:
            lines += _format_ap_lines(report, metric_name)
    if "AP50" in report:
        lines.append(
            f"VOC AP50: area {_format_percent(report.get('AP50_voc_area'))},"
            f" 11-point {_format_percent(report.get('AP50_voc_11point'))}"
        )
        lines += _format_size_table(report)
    if unscored_classes := report.get("classes_not_in_model"):
        lines.append(f"not scored, because the model lacks them: {', '.join(unscored_classes)}")
    return "\n".join(lines)


def _format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def _format_false_positives(report: dict[str, Any]) -> str:
    counts_by_class = report["false_positives_by_class"]
    class_counts = ", ".join(f"{name} {count:,}" for name, count in counts_by_class.items())
    line = (
        f"false positives at a score of {report['score_thr']:g}:"
        f" {report['false_positives']:,} ({class_counts})"
    )
    if image_count := report["background_images"]:
        rate = report["false_positives_per_100_background_images"]
        line += f"; {rate:.1f} per 100 images on the {image_count:,} without objects"
    return line


def _format_ap_lines(report: dict[str, Any], metric_name: str) -> list[str]:
    lower_bound, upper_bound = map(_format_percent, report[f"{metric_name}_interval"])
    lines = [
        f"{METRIC_TITLES[metric_name]} {_format_percent(report[metric_name])}"
        f" (95% interval over scenes: {lower_bound} to {upper_bound})"
    ]
    for class_name, ap in report[f"{metric_name}_by_class"].items():
        lines.append(f"  {class_name}: {_format_percent(ap)}")
    return lines


def _format_size_table(report: dict[str, Any]) -> list[str]:
    lines = [f"{'':12}{'AP50':>8}{'AP50:95':>9}"]
    for suffix, title in SIZE_TITLES.items():
        ap50 = _format_percent(report.get(f"AP50{suffix}"))
        ap50_95 = _format_percent(report.get(f"AP50_95{suffix}"))
        lines.append(f"{title:12}{ap50:>8}{ap50_95:>9}")
    return lines
