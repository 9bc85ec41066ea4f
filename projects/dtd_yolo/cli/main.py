"""The `dtd` command."""

import argparse
import io
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from dtd_yolo import __version__
from dtd_yolo.apis.errors import get_user_message
from dtd_yolo.cli import (
    alarms,
    anchors,
    benchmark,
    config,
    data,
    detect,
    export,
    flops,
    test,
    train,
    watch,
)
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console
from dtd_yolo.utils.urls import format_source, is_url

COMMANDS = (detect, watch, train, test, benchmark, alarms, export, data, anchors, flops, config)
INTERRUPTED_STATUS = 130
# Every other argument is a local path, a name or a number.
URL_ARGUMENTS = ("sources", "webhook", "cfg_options")


class _UsageError(Exception):
    pass


class _SilentParser(argparse.ArgumentParser):
    """Prints no usage errors, because they quote the arguments."""

    def error(self, message: str) -> NoReturn:
        raise _UsageError


def build_parser(
    parser_class: type[argparse.ArgumentParser] = argparse.ArgumentParser,
) -> argparse.ArgumentParser:
    parser = parser_class("dtd", description="Find tiny drones in images and video.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def _format_argument(argument: str) -> str:
    option = re.match(r"(--?[\w-]+=)?", argument)[0]  # type: ignore[index]
    return option + format_source(argument.removeprefix(option))


def _parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    with suppress(_UsageError):
        return build_parser(_SilentParser).parse_args(argv)
    # Repeat the error on arguments that are safe to quote.
    parser = build_parser()
    parser.parse_args([_format_argument(argument) for argument in argv])
    return parser.error("invalid arguments")


def _check_no_misplaced_urls(args: argparse.Namespace) -> None:
    """Reject a URL in a path argument, which would leak secrets into messages and file names."""
    for name, value in vars(args).items():
        for item in value if isinstance(value, list) else [value]:
            if name not in URL_ARGUMENTS and isinstance(item, str | Path) and is_url(str(item)):
                raise UserError(f"{name} cannot be a URL: {format_source(str(item))}")


def run_command(command: Callable[[], int | None]) -> int:
    """Return the exit status of `command`. A user's error is printed without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks is not an error.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return command() or 0
    except KeyboardInterrupt:
        console.print("interrupted")
        return INTERRUPTED_STATUS
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        sys.stdout = None
        return 1
    except Exception as error:
        if (message := get_user_message(error)) is None:
            raise
        console.print(f"error: {message}")
        return 1


def _run_arguments(args: argparse.Namespace) -> int | None:
    _check_no_misplaced_urls(args)
    return args.run(args)


def main(argv: Sequence[str] | None = None) -> int:
    args = _parse_arguments(sys.argv[1:] if argv is None else argv)
    return run_command(lambda: _run_arguments(args))
