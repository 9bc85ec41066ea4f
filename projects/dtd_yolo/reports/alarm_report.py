"""The text table and the sensitivity plot of an alarm evaluation."""

from dtd_yolo.evaluation.alarm_evaluation import AlarmCurves, AlarmReport
from dtd_yolo.evaluation.alarm_metrics import AlarmMetrics
from dtd_yolo.visualization.plots import create_axes, render_png

METHOD_TITLES = {"alarms": "dtd watch", "per_frame": "single frames"}
SETTING_NAMES = {"alarms": "sensitivity", "per_frame": "score threshold"}
# In points. The two curves' labels go on opposite sides, so that they do not overlap.
LABEL_OFFSETS = {"alarms": (-7, 6), "per_frame": (4, -11)}


def format_alarm_report(report: AlarmReport) -> str:
    tracked_cells = _format_cells(report["alarms"])
    per_frame_cells = _format_cells(report["per_frame"])
    rows = [("", METHOD_TITLES["alarms"], METHOD_TITLES["per_frame"])]
    rows += [(title, cell, per_frame_cells[title]) for title, cell in tracked_cells.items()]
    lines = [
        f"{report['split']}: {report['alarms']['minutes']:g} minutes of video,"
        f" at sensitivity {report['sensitivity']:g}"
    ]
    lines += [f"{title:26}{tracked:>16}{per_frame:>16}" for title, tracked, per_frame in rows]
    return "\n".join(lines)


def _format_cells(metrics: AlarmMetrics) -> dict[str, str]:
    """Return one column of the table, by row title."""
    delay = metrics["median_seconds_to_alarm"]
    lower_bound, upper_bound = metrics["false_alarms_per_hour_interval"]
    return {
        "drone clips caught": f"{metrics['caught']} of {metrics['drone_clips']}",
        "  within 2 s": f"{metrics['caught_within_2s']} of {metrics['drone_clips']}",
        "median time to alarm": "-" if delay is None else f"{delay:.2f} s",
        "clips with a false alarm": f"{metrics['clips_with_false_alarms']} of {metrics['clips']}",
        "false alarms per hour": f"{metrics['false_alarms_per_hour']:.0f}",
        "  95% interval": f"{lower_bound:.0f} to {upper_bound:.0f}",
        "track breaks": str(metrics["track_breaks"]),
    }


def plot_alarm_curves(curves: AlarmCurves, split: str) -> bytes:
    """Return a PNG of prompt alarms against false alarms, with one point per setting."""
    axes = create_axes("clips with a false alarm", "drone clips caught within 2 s")
    for method, metrics_by_setting in curves.items():
        # Where settings give the same point, the last and most sensitive one labels it.
        setting_by_point = {
            (metrics["clips_with_false_alarms"], metrics["caught_within_2s"]): setting
            for setting, metrics in metrics_by_setting.items()
        }
        xs, ys = zip(*setting_by_point, strict=True)
        label = f"{METHOD_TITLES[method]}, by {SETTING_NAMES[method]}"
        (line,) = axes.plot(xs, ys, "o-", label=label)
        for point, setting in setting_by_point.items():
            axes.annotate(
                f"{setting:g}",
                point,
                LABEL_OFFSETS[method],
                textcoords="offset points",
                size=7,
                color=line.get_color(),
            )
    metrics = next(iter(curves["alarms"].values()))
    axes.set(title=f"{split}: {metrics['clips']} clips, {metrics['drone_clips']} with a drone")
    axes.set(ylim=(-0.7, metrics["drone_clips"] + 0.7))
    axes.locator_params(integer=True)
    axes.legend(loc="lower right")
    return render_png(axes)
