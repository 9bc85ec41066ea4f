"""Score the alarms of `dtd watch` on labelled videos."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from dtd_yolo.cli.arguments import add_alarm_settings, add_data, add_json, parse_fraction
from dtd_yolo.cli.data_settings import apply_data
from dtd_yolo.inference.detector import Detector
from dtd_yolo.monitoring.alarms import DEFAULT_SENSITIVITY
from dtd_yolo.monitoring.frame_analyzer import TRACKING_THRESHOLD_RATIO
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import UniquePathAllocator, write_atomically
from dtd_yolo.utils.progress import console


def add_arguments(parser: ArgumentParser) -> None:
    add_data(parser, positional=True)
    add_alarm_settings(parser)
    parser.add_argument("--split", default="test", help="train, val, test (default) or all")
    parser.add_argument(
        "--curve", type=Path, metavar="PNG", help="write a plot of the metrics at every sensitivity"
    )
    parser.add_argument(
        "--score-thr",
        type=parse_fraction,
        metavar="S",
        help="the score threshold of the single-frame baseline; default: the model's",
    )
    add_json(parser)


def run(args: Namespace) -> None:
    from dtd_yolo.evaluation.alarm_evaluation import AlarmEvaluation
    from dtd_yolo.reports.alarm_report import format_alarm_report, plot_alarm_curves

    if args.curve and args.curve.suffix.lower() != ".png":
        raise UserError(f"--curve takes a .png file, not {args.curve}")
    # Clips are processed in parallel, with one thread each.
    detector = Detector(args.model, threads=1, device=args.device)
    score_thr = detector.score_thr if args.score_thr is None else args.score_thr
    min_score_thr = TRACKING_THRESHOLD_RATIO * detector.score_thr
    if score_thr < min_score_thr:
        raise UserError(
            f"--score-thr must be at least {min_score_thr:.3f} with this model, not {score_thr:g}"
        )
    sensitivity = DEFAULT_SENSITIVITY if args.sensitivity is None else args.sensitivity
    data_config: dict[str, Any] = {}
    apply_data(data_config, args, detector.metadata.trained_with)

    evaluation = AlarmEvaluation(
        detector, data_config["data_root"], data_config["data_options"], args.split, args.alarm_on
    )
    report = evaluation.build_report(sensitivity, score_thr)
    print(json.dumps(report) if args.json else format_alarm_report(report))
    if args.curve:
        plot = plot_alarm_curves(evaluation.compute_curves(), args.split)
        plot_path = UniquePathAllocator().allocate_path(args.curve)
        write_atomically(plot_path, plot)
        console.print(f"Plot: {plot_path}")
