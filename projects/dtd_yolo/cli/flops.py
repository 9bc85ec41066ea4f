"""Count a config's parameters and floating-point operations."""

import json
from argparse import ArgumentParser, Namespace

from dtd_yolo.cli.arguments import add_config, add_device, add_json, parse_positive_int


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--shape", nargs=2, type=parse_positive_int, default=(480, 640), metavar=("H", "W")
    )
    add_device(parser)
    add_json(parser)


def run(args: Namespace) -> None:
    import dtd_yolo.mmdet_patches  # noqa: F401
    from dtd_yolo.analysis.flops import count_flops
    from dtd_yolo.config.loading import load_config
    from dtd_yolo.engine.devices import choose_device

    model_cfg = load_config(args.config, args.cfg_options).model
    height, width = args.shape
    complexity = count_flops(model_cfg, height, width, choose_device(args.device))
    if args.json:
        print(json.dumps(complexity))
    else:
        print(f"{complexity['params']:,} parameters")
        print(
            f"{complexity['gflops']:.2f} GFLOPs (2 × {complexity['gmacs']:.2f} G multiply-adds)"
            f" at {complexity['shape'][0]}×{complexity['shape'][1]}"
        )
