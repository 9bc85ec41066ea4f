"""Arguments that several commands share."""

import math
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dtd_yolo.config.budget import Budget

BUDGET_UNITS = ("steps", "minutes", "core_minutes")


def to_absolute_path(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def parse_natural_number(text: str) -> int:
    return 0 if text == "0" else parse_positive_int(text)


def parse_fraction(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")


def _parse_duration(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"expected a number above 0, not {text!r}")


def _parse_renaming(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not old.strip() or not new.strip():
        raise ArgumentTypeError(f"expected OLD=NEW, not {text!r}")
    return old, new


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only JSON, one object a line")


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing output files")


def add_alarm_settings(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model", type=Path, metavar="FILE", help="an .onnx or .pth file; default: the shipped one"
    )
    add_detection_device(parser)
    add("--alarm-on", metavar="CLASS", help="the class that raises alarms; default: drone")
    add(
        "--sensitivity",
        type=parse_fraction,
        metavar="S",
        help="0 for the fewest false alarms, 1 for the fewest misses; default: 0.5",
    )


def add_config(
    parser: ArgumentParser,
    help_text: str = "a file, or a packaged name such as dtd-fast",
    nargs: Any = None,
) -> None:
    parser.add_argument("config", nargs=nargs, metavar="CONFIG", help=help_text)
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="change the config, for example train_cfg.max_epochs=50",
    )


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N; default: CUDA if available")


def add_detection_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N; only a .pth takes CUDA by default")


def add_launcher(parser: ArgumentParser) -> None:
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"])


def add_training(parser: ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument(
        "--amp", action="store_true", help="bfloat16 mixed precision, where the hardware has it"
    )
    group = parser.add_argument_group("budget", "in place of the config's epochs and schedule")
    add = group.add_mutually_exclusive_group().add_argument
    add("--steps", type=parse_positive_int, metavar="N", help="train for this many steps")
    add("--minutes", type=_parse_duration, metavar="M", help="train for this long")
    add("--core-minutes", type=_parse_duration, metavar="M", help="train for this much CPU time")


def get_budget(args: Namespace) -> "Budget | None":
    from dtd_yolo.config.budget import Budget

    units = (unit for unit in BUDGET_UNITS if getattr(args, unit))
    return next((Budget(unit, getattr(args, unit)) for unit in units), None)


def add_data(parser: ArgumentParser, positional: bool = False) -> None:
    group = parser.add_argument_group("data")
    add = group.add_argument
    if positional:
        add("data", nargs="+", metavar="DIR", help="a labelled directory in any supported format")
    else:
        add("--data", action="append", metavar="DIR", help="a labelled directory; may be repeated")
    add("--format", help="which labels to read, where a directory has several formats")
    add("--frame-step", type=parse_positive_int, metavar="N", help="use every N-th frame of videos")
    add(
        "--loose",
        action="append",
        type=to_absolute_path,
        metavar="DIR",
        help="this directory's boxes are not tight",
    )
    add("--rename", action="append", type=_parse_renaming, metavar="OLD=NEW", help="rename a class")
    add("--ignore", action="append", metavar="CLASS", help="treat a class as background")
    add("--split-by", metavar="MODE", help="given (default), scenes, paper-70-30 or paper-75-25")
    add(
        "--split-seed",
        type=parse_natural_number,
        metavar="N",
        help="the seed of a random split",
    )
