"""Train several configs under the same conditions, then test and time them."""

import json
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from dtd_yolo.cli import arguments
from dtd_yolo.cli.arguments import parse_positive_int
from dtd_yolo.cli.data_settings import get_data_options
from dtd_yolo.cli.signals import handle_stop_signals
from dtd_yolo.data.history import to_absolute_paths


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_config(parser, "files or packaged names", nargs="+")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/benchmark"), metavar="DIR")
    parser.add_argument(
        "--seeds", type=parse_positive_int, default=1, metavar="N", help="train each config N times"
    )
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=parse_positive_int,
        default=(),
        metavar="SIDE",
        help="train at each of these sizes",
    )
    parser.add_argument(
        "--also-test-at",
        type=parse_positive_int,
        metavar="SIDE",
        help="also score each model at this size",
    )
    parser.add_argument("--split", default="test", help="the split to score; default: test")
    parser.add_argument(
        "--frame",
        nargs=2,
        type=parse_positive_int,
        default=(1920, 1080),
        metavar=("W", "H"),
        help="the size of the timed frames; default: 1920 1080",
    )
    parser.add_argument(
        "--jobs", type=parse_positive_int, default=1, metavar="N", help="train N runs at a time"
    )
    arguments.add_overwrite(parser)
    arguments.add_json(parser)
    arguments.add_training(parser)
    arguments.add_data(parser)


def run(args: Namespace) -> int:
    from dtd_yolo.analysis.benchmark.options import BenchmarkOptions
    from dtd_yolo.analysis.benchmark.tables import format_markdown
    from dtd_yolo.analysis.benchmark.workflow import run_benchmark
    from dtd_yolo.data.options import DataOptions

    options = BenchmarkOptions(
        config_names=args.config,
        cfg_options=args.cfg_options,
        data_directories=to_absolute_paths(args.data),
        data_options=DataOptions(**get_data_options(args)),
        output_directory=args.out,
        split=args.split,
        frame_size=tuple(args.frame),
        num_seeds=args.seeds,
        num_jobs=args.jobs,
        train_sizes=args.sizes,
        extra_test_size=args.also_test_at,
        budget=arguments.get_budget(args),
        device=args.device,
        amp=args.amp,
        overwrite=args.overwrite,
    )
    # SIGTERM and SIGHUP also raise KeyboardInterrupt, on which the job pool kills its workers.
    with (
        redirect_stdout(sys.stderr),
        handle_stop_signals(lambda: signal.default_int_handler(signal.SIGINT, None)),
    ):
        result = run_benchmark(options)
    print(json.dumps(result.to_dict()) if args.json else format_markdown(result))
    return 1 if result.failures else 0
