"""The adapter for `analyze_logs.py`, which otherwise recognizes only COCO's validation keys."""

import json
from pathlib import Path

from dtd_yolo.analysis.mmdet_tools.script import AnalysisScript
from dtd_yolo.utils.errors import UserError

# The script's parsed log: the values of each key, by epoch.
ParsedLog = dict[int, dict[str, list[float]]]

# The script plots a key by epoch if its name contains this, and by iteration otherwise.
EPOCH_KEY_MARKER = "mAP"
# For keys of `CocoMetric`, the keys of `DroneMetric` with the same definition.
EQUIVALENT_KEYS = {"bbox_mAP": "AP50_95", "bbox_mAP_50": "AP50"}


def _read_validation_keys(log_path: str) -> set[str]:
    """Return the log's keys that have a metric prefix, such as `drone/`, without that prefix."""
    try:
        records = [json.loads(line) for line in Path(log_path).read_text().splitlines()]
    except ValueError:
        records = []
    is_json_lines = records and all(isinstance(record, dict) for record in records)
    if not is_json_lines or not log_path.endswith(".json"):
        raise UserError(f"{log_path} is not a log; expected WORK_DIR/*/vis_data/scalars.json")
    return {key.rpartition("/")[2] for record in records for key in record if "/" in key}


def _find_logged_key(log: ParsedLog, key: str, log_path: str) -> str:
    logged_keys = sorted({logged_key for values in log.values() for logged_key in values})
    name = key.rpartition("/")[2]
    for candidate in (name, EQUIVALENT_KEYS.get(name)):
        if candidate in logged_keys:
            return candidate
    raise UserError(f"--keys: {log_path} has no {key}; it has {', '.join(logged_keys)}")


def _prepare_plotted_keys(script: AnalysisScript, validation_keys: set[str]) -> None:
    """Copy the values of each of `--keys` to a name that the script plots on the right x axis."""
    args = script.args
    logs: list[ParsedLog] = script.module.load_json_logs(args.json_logs)
    plotted_keys = []
    for key in args.keys:
        is_by_epoch = _find_logged_key(logs[0], key, args.json_logs[0]) in validation_keys
        plotted_keys.append(f"{key} ({EPOCH_KEY_MARKER} axis)" if is_by_epoch else key)
        for log, log_path in zip(logs, args.json_logs, strict=True):
            logged_key = _find_logged_key(log, key, log_path)
            # The empty list of an epoch without validation makes `--eval-interval` unnecessary.
            for values in log.values():
                values[plotted_keys[-1]] = values.get(logged_key, [])
    prefixes = [f"{path}_" for path in args.json_logs] if len(logs) > 1 else [""]
    args.legend = args.legend or [prefix + key for prefix in prefixes for key in args.keys]
    args.keys = plotted_keys
    script.module.load_json_logs = lambda _: logs


def analyze_logs(script: AnalysisScript) -> None:
    args = script.args
    if args.task is None:
        raise UserError("expected a task: plot_curve or cal_train_time")
    validation_keys = set().union(*map(_read_validation_keys, args.json_logs))
    if args.task == "plot_curve":
        _prepare_plotted_keys(script, validation_keys)
    script.run_main()
