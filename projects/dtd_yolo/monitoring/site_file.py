"""Read a site file: TOML, with `${NAME}` for environment variables.

The valid keys and their types are derived from the fields of `SiteConfig` and `Camera`.
"""

import difflib
import glob
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints
from urllib.parse import quote

from dtd_yolo.media.live.source import is_live_source
from dtd_yolo.monitoring.file_sources import has_matches
from dtd_yolo.monitoring.site_config import Camera, RedactedName, SiteConfig
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.urls import format_camera_name, format_source, is_url, may_be_url

MAX_FILE_BYTES = 2**20
_ENVIRONMENT_VARIABLE = re.compile(r"\$\{(\w+)\}")


class _TomlType(NamedTuple):
    python_types: tuple[type, ...]
    description: str


# Maps each key of a table to the types that its value may have.
_Schema = dict[str, list[_TomlType]]
_TOML_TYPES: dict[object, _TomlType] = {
    str: _TomlType((str,), "a string"),
    int: _TomlType((int,), "an integer"),
    float: _TomlType((int, float), "a number"),
    Mapping: _TomlType((dict,), "a table"),
    Sequence: _TomlType((list,), "an array"),
}


def _derive_schema(config_class: type) -> _Schema:
    """Map each field to the members of its type annotation that TOML can represent."""
    schema = {}
    for name, annotation in get_type_hints(config_class).items():
        members = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
        origins = [get_origin(member) or member for member in members]
        schema[name] = [_TOML_TYPES[origin] for origin in origins if origin in _TOML_TYPES]
    return schema


_CAMERA_SCHEMA = _derive_schema(Camera)
_SITE_SCHEMA = _derive_schema(SiteConfig)
# The file has one [[camera]] table for each element of `SiteConfig.cameras`.
del _SITE_SCHEMA["cameras"]
_SITE_SCHEMA["camera"] = [_TomlType((list,), "written as [[camera]]")]


def read_site_file(path: Path) -> dict[str, Any]:
    """Return arguments for `SiteConfig`. Relative paths start at the file's directory."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"over the limit of {MAX_FILE_BYTES:,} bytes")
        return _parse_site(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _parse_site(table: dict[str, Any], directory: Path) -> dict[str, Any]:
    settings = _parse_table(table, _SITE_SCHEMA)
    for key in ("model", "out"):
        if key in settings:
            settings[key] = _resolve_path(key, settings[key], directory)
    if headers := settings.get("webhook_headers"):
        header_schema = {name: [_TOML_TYPES[str]] for name in headers}
        settings["webhook_headers"] = _parse_table(headers, header_schema)
    settings["cameras"] = []
    for number, camera_table in enumerate(settings.pop("camera", []), 1):
        try:
            settings["cameras"].append(_parse_camera(camera_table, directory))
        except UserError as error:
            raise UserError(f"camera {number}: {error}") from None
    return settings


def _parse_camera(table: Any, directory: Path) -> Camera:
    if not isinstance(table, dict):
        raise UserError("write each camera as a [[camera]] table")
    settings = _parse_table(table, _CAMERA_SCHEMA)
    source = str(settings.pop("source", ""))
    if not source:
        raise UserError("source is required")
    if "ca_file" in settings:
        settings["ca_file"] = _resolve_path("ca_file", settings["ca_file"], directory)
    unexpanded_source = str(table["source"])
    if not is_live_source(source):
        may_contain_secret = source != unexpanded_source or may_be_url(source)
        source = str(_resolve_pattern(source, directory))
        if has_matches(source) or not may_contain_secret:
            settings.setdefault("name", RedactedName(source))
            return Camera(source, **settings)
    if not settings.get("name"):
        # The unexpanded source is used, so that no environment variable's value is displayed.
        settings["name"] = RedactedName(format_camera_name(unexpanded_source))
    return Camera(source, **settings)


def _resolve_path(key: str, value: str, directory: Path) -> Path:
    if is_url(value):
        raise UserError(f"{key} must be a local path, not a URL")
    return directory / Path(value).expanduser()


def _resolve_pattern(source: str, directory: Path) -> Path:
    """Join a file, directory or glob to `directory`, which is not interpreted as a glob."""
    source = os.path.expanduser(source)
    if os.path.lexists(directory / source):
        return directory / source
    return Path(glob.escape(str(directory)), source)


def _parse_table(table: dict[str, Any], schema: _Schema) -> dict[str, Any]:
    """Validate `table`, and return a copy with the environment variables expanded."""
    for key, value in table.items():
        _validate_setting(key, value, schema)
    return {
        key: _expand_environment_variables(value) if isinstance(value, str) else value
        for key, value in table.items()
    }


def _validate_setting(key: str, value: object, schema: _Schema) -> None:
    if key not in schema:
        if key in _SITE_SCHEMA:
            raise UserError(f"{key} is a site setting; put it above the first [[camera]]")
        nearest_key = difflib.get_close_matches(key, schema, n=1, cutoff=0)[0]
        raise UserError(f"unknown setting {format_source(key)!r}; the nearest is {nearest_key!r}")
    if not any(isinstance(value, toml_type.python_types) for toml_type in schema[key]):
        expected = " or ".join(toml_type.description for toml_type in schema[key])
        raise UserError(f"{format_source(key)} must be {expected}")


def _expand_environment_variables(text: str) -> str:
    """Replace each `${NAME}`. A value in a URL's credentials or query is percent-encoded."""

    def get_replacement(match: re.Match[str]) -> str:
        value = os.environ.get(match[1])
        if not value:
            raise UserError(f"the environment variable {match[1]} is not set")
        prefix = text[: match.start()]
        suffix = text[match.end() :]
        needs_encoding = "://" in prefix and ("@" in suffix or "?" in prefix)
        return quote(value, safe="", errors="surrogateescape") if needs_encoding else value

    return _ENVIRONMENT_VARIABLE.sub(get_replacement, text)
