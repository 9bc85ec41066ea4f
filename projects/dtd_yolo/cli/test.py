"""Score a checkpoint or an exported model on labelled data."""

import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from dtd_yolo.cli.arguments import (
    add_config,
    add_data,
    add_device,
    add_json,
    add_launcher,
    add_overwrite,
)
from dtd_yolo.cli.data_settings import get_data_options
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import check_output_path
from dtd_yolo.utils.resources import DEFAULT_MODEL_PATH


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser, "a config; or alone, a .pth or .onnx file, or `shipped`")
    add = parser.add_argument
    add("checkpoint", nargs="?", metavar="CHECKPOINT", help="a .pth or .onnx file")
    add("--split", help="train, val, test (default) or all")
    add("--show-dir", type=Path, metavar="DIR", help="draw the PR curve and sample detections here")
    add("--out", type=Path, metavar="FILE.pkl", help="write the predictions, as MMDetection does")
    add("--tta", action="store_true", help="merge the predictions for each frame and its flip")
    add("--work-dir", type=Path, metavar="DIR", help="keep the log and the metrics here")
    add_overwrite(parser)
    add_device(parser)
    add_launcher(parser)
    add_json(parser)
    add_data(parser)


def _get_model_path(args: Namespace) -> Path:
    name = args.checkpoint or args.config
    path = DEFAULT_MODEL_PATH if name == "shipped" else Path(name)
    if not args.checkpoint and path.suffix not in (".pth", ".onnx"):
        raise UserError(f"give the checkpoint or exported model to test after {args.config}")
    return path


def run(args: Namespace) -> None:
    from dtd_yolo.apis.evaluation_request import EvaluationRequest
    from dtd_yolo.apis.test import evaluate_model
    from dtd_yolo.reports.evaluation_text import format_evaluation

    if args.out:
        if args.out.suffix not in (".pkl", ".pickle"):
            raise UserError(f"--out takes a .pkl file, not {args.out}")
        check_output_path(args.out, args.overwrite)
    request = EvaluationRequest(
        model=_get_model_path(args),
        config=args.config if args.checkpoint else None,
        options=args.cfg_options,
        data_root=args.data,
        data_options=get_data_options(args),
        split=args.split,
        device=args.device,
        launcher=None if args.launcher == "none" else args.launcher,
        show_dir=args.show_dir,
        out=args.out,
        tta=args.tta,
        work_dir=args.work_dir,
    )
    with redirect_stdout(sys.stderr):
        result = evaluate_model(request)
    if result is None:
        return
    if args.json:
        print(json.dumps(result.build_report(), default=float))
        return
    if result.evaluation:
        print(format_evaluation(result.build_report()))
    for name, value in result.other_metrics.items():
        print(f"{name}: {value}")
