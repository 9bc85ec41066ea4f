"""Start a config of your own that inherits a packaged one."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.fileio import write_atomically
from dtd_yolo.utils.resources import find_config

# MMEngine evaluates the `_base_` line before the rest of the file, so it has to import for itself.
PACKAGED_BASE = '__import__("dtd_yolo.config").config.find_packaged_config("{name}")'
TEMPLATE = """\
_base_ = [{base}]

# State only what differs, for example:
# train_cfg = dict(max_epochs=100)
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("new", type=Path, metavar="NEW.py")
    parser.add_argument("--base", default="dtd-fast", help="a packaged name or a file")


def _format_base(base: str, directory: Path) -> str:
    """Return an expression for `base` that holds no path of this machine."""
    path = find_config(base)
    if Path(base).is_file():
        return ascii(Path(os.path.relpath(path.resolve(), directory.resolve())).as_posix())
    return PACKAGED_BASE.format(name=path.stem)


def run(args: Namespace) -> None:
    if args.new.exists() or args.new.suffix != ".py":
        raise UserError(f"{args.new}: give the name of a new .py file")
    write_atomically(args.new, TEMPLATE.format(base=_format_base(args.base, args.new.parent)))
    print(args.new)
