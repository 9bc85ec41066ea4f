"""Parsing of text, JSON, XML and YAML, with errors that give the file and line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from dtd_yolo.utils.errors import UserError

MAX_FILE_BYTES = 2**30


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path}: a label file must be at most 1 GiB; split it")
    return path.read_bytes()


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line_number}: not UTF-8 text; save the file as UTF-8") from None


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield `file:line` and the stripped text of each line that is not blank."""
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip():
            yield f"{path}:{line_number}", line.strip()


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        line_number = getattr(error, "lineno", 1)
        reason = getattr(error, "msg", error)
        raise UserError(f"{path}:{line_number}: not valid JSON ({reason})") from None


def read_yaml(path: Path) -> Any:
    """Parse every scalar as a string, so that a class called `no` or `007` keeps its name."""
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        line_number = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        reason = getattr(error, "problem", "unreadable")
        raise UserError(f"{path}:{line_number}: not valid YAML ({reason})") from None


def read_xml(path: Path) -> Any:
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, remove_comments=True)
    try:
        root = etree.fromstring(read_bytes(path).lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path}:{error.lineno or 1}: not valid XML ({error.msg})") from None
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise UserError(f"{path}:1: declares XML entities, which are not expanded; remove them")
    return root


@contextmanager
def wrap_parse_errors(description: str, location: object) -> Iterator[None]:
    """Convert a missing key or a value of the wrong type into a `UserError` at `location`."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"{location}: not {description}: {error} is missing") from None
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError):
        raise UserError(f"{location}: not {description}") from None
