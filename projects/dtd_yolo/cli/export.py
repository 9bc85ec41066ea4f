"""Convert a checkpoint to one ONNX file, and check that the two agree."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from dtd_yolo.cli.arguments import add_data, add_json, add_overwrite, parse_positive_int
from dtd_yolo.cli.data_settings import read_data
from dtd_yolo.media.images import check_size
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import check_output_path

MIN_FIXED_SIDE = 64


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        help="model.onnx; or model.pth for a half-size checkpoint",
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="the training config, if its custom_imports register parts of the model",
    )
    parser.add_argument("--int8", action="store_true", help="quantize, calibrating on --data")
    parser.add_argument(
        "--max-drop", type=float, metavar="POINTS", help="the AP that val may lose (0.2; INT8 2)"
    )
    parser.add_argument(
        "--frame-size",
        nargs=2,
        type=parse_positive_int,
        metavar=("W", "H"),
        help="take only such frames, with every shape fixed, as TensorRT needs",
    )
    parser.add_argument(
        "--max-objects",
        type=parse_positive_int,
        metavar="N",
        help="the most detections in a frame; default: the checkpoint's",
    )
    add_overwrite(parser)
    add_json(parser)
    add_data(parser)


def _check_arguments(args: Namespace) -> None:
    if args.int8 and not args.data:
        raise UserError("--int8 needs --data DIR, to calibrate on and to measure the change")
    if args.max_drop is not None and not args.data:
        raise UserError("--max-drop needs --data DIR, to measure the change on")
    if args.frame_size:
        check_size(args.frame_size[0], args.frame_size[1], "--frame-size")
        if args.data or args.out.suffix != ".onnx" or min(args.frame_size) < MIN_FIXED_SIDE:
            raise UserError(
                f"--frame-size takes sides from {MIN_FIXED_SIDE}, an .onnx file and no --data"
            )
    is_checkpoint = args.out.suffix == ".pth" and not args.data
    if args.out.suffix != ".onnx" and not is_checkpoint:
        raise UserError(f"{args.out}: --out must be an .onnx file, or without --data a .pth file")
    if args.out.resolve() == args.checkpoint.resolve():
        raise UserError(f"{args.out}: --out must not be the checkpoint itself")
    check_output_path(args.out, args.overwrite)


def _print_measurements(measurements: dict[str, Any]) -> None:
    for name, value in measurements.items():
        if isinstance(value, dict):
            print(
                f"  {name}: {100 * value['checkpoint']:.1f} before,"
                f" {100 * value['exported']:.1f} after"
            )
        else:
            print(f"  {name} of the float graph: {value:.1e}")


def run(args: Namespace) -> None:
    _check_arguments(args)

    import dtd_yolo.mmdet_patches  # noqa: F401
    from dtd_yolo.checkpoint.metadata import read_checkpoint_config
    from dtd_yolo.config.loading import load_config
    from dtd_yolo.export.checkpoint_export import export_checkpoint
    from dtd_yolo.export.onnx_export import export_onnx

    if args.config:
        load_config(args.config, [])  # Imports its custom_imports.
    measurements = {}
    if args.out.suffix == ".pth":
        export_checkpoint(args.checkpoint, args.out, args.max_objects)
    else:
        data = read_data(args, read_checkpoint_config(args.checkpoint)) if args.data else None
        measurements = export_onnx(
            args.checkpoint,
            args.out,
            data,
            args.int8,
            args.max_drop,
            args.frame_size,
            args.max_objects,
        )
    num_bytes = args.out.stat().st_size
    if args.json:
        print(json.dumps({"model": str(args.out), "bytes": num_bytes, **measurements}))
    else:
        print(f"{args.out}: {num_bytes / 1e6:.2f} MB")
        _print_measurements(measurements)
