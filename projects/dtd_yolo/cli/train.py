"""Train a detector on labelled data."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout

from dtd_yolo.cli.arguments import add_config, add_data, add_launcher, add_training, get_budget
from dtd_yolo.cli.data_settings import get_data_options
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add = parser.add_argument
    add("--work-dir", metavar="DIR", help="default: a new directory under work_dirs/")
    add(
        "--resume",
        nargs="?",
        const=True,
        default=False,
        metavar="CHECKPOINT",
        help="continue from this checkpoint; with no value, the run in the work directory",
    )
    add(
        "--fine-tune",
        nargs="?",
        const=DEFAULT_CHECKPOINT_PATH,
        metavar="CHECKPOINT",
        help="start from these weights; with no value, from the shipped DTD-Fast",
    )
    add(
        "--drop-classes",
        nargs="*",
        metavar="CLASS",
        help="do not keep these classes of the checkpoint; with no value, any that the data lacks",
    )
    add_launcher(parser)
    add_training(parser)
    add_data(parser)


def run(args: Namespace) -> None:
    from dtd_yolo.apis.train import load_training_config, train_detector

    settings = {
        "data_root": args.data,
        "data_options": get_data_options(args),
        "device": args.device,
        "drop_classes": True if args.drop_classes == [] else args.drop_classes,
        "launcher": args.launcher,
        "work_dir": args.work_dir,
    }
    cfg = load_training_config(
        args.config,
        args.cfg_options,
        settings,
        budget=get_budget(args),
        amp=args.amp,
        fine_tune=args.fine_tune,
    )
    with redirect_stdout(sys.stderr):
        checkpoint = train_detector(cfg, True if args.resume == "auto" else args.resume)
    if checkpoint:
        print(checkpoint)
