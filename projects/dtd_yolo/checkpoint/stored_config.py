"""Parsing and writing the config text of a checkpoint, without running or importing anything."""

import ast
import math
import re
import sys
from importlib.util import find_spec
from typing import Any

from mmengine.config.utils import MODULE2PACKAGE

from dtd_yolo.utils.config_tree import iter_config_dicts

REGISTRATION_MODULE = "dtd_yolo.training"
_SCOPES = frozenset({*MODULE2PACKAGE, "mmengine", "mmcv"})
# A registry imports and calls any dotted name, so only these classes and functions are accepted.
_ALLOWED_DOTTED_NAME = re.compile(
    rf"mmdet\.\w+|({'|'.join(_SCOPES)}|torch\.nn|torch\.optim)\.[A-Z]\w*"
)
_NON_FINITE_NAMES = ("inf", "nan")


def _parse_literal(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict")):
            items = dict(*map(_parse_literal, node.args))
            return items | {keyword.arg: _parse_literal(keyword.value) for keyword in node.keywords}
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value=str(text))]):
            return float(text)
        case ast.Name(id=name) if name in _NON_FINITE_NAMES:
            return float(name)
        case ast.UnaryOp(op=ast.USub()):
            return -_parse_literal(node.operand)
        case ast.List():
            return list(map(_parse_literal, node.elts))
        case ast.Tuple():
            return tuple(map(_parse_literal, node.elts))
        case ast.Dict():
            keys = [ast.literal_eval(key or "") for key in node.keys]
            return dict(zip(keys, map(_parse_literal, node.values), strict=True))
        case ast.Constant():
            return node.value
    raise ValueError(f"{ast.unparse(node)[:80]} is not plain data")


def _would_import_module(key: str, name: str) -> bool:
    """Return whether a registry would import a module to look up `name`."""
    if "." in name:
        return not _ALLOWED_DOTTED_NAME.fullmatch(name)
    if key not in ("type", "runner_type", "_scope_", "default_scope"):
        return False
    return bool(name and name not in _SCOPES and name not in sys.modules and find_spec(name))


def _check_type_names(config: dict[str, Any]) -> None:
    for section in iter_config_dicts(config):
        for key, value in section.items():
            is_registry_key = str(key).endswith(("type", "_scope_", "default_scope"))
            if is_registry_key and isinstance(value, str) and _would_import_module(key, value):
                raise ValueError(f"{key}={value!r} is an import path, not a registered name")


def parse_stored_config(text: str) -> dict[str, Any]:
    """Parse a checkpoint's config. Its `custom_imports` is reduced to this package.

    Raises:
        ValueError: the text holds anything but plain data and registered names.
    """
    config = {}
    try:
        for statement in ast.parse(text).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]) if name != "_base_":
                    config[name] = _parse_literal(statement.value)
                case _:
                    raise ValueError(f"{ast.unparse(statement)[:80]} is not plain data")
    except SyntaxError as error:
        raise ValueError(f"{(error.text or '').strip()[:80]} is not plain data") from None
    except TypeError as error:
        raise ValueError(str(error)) from None
    _check_type_names(config)
    if REGISTRATION_MODULE in str(config.get("custom_imports")):
        config["custom_imports"] = {"imports": [REGISTRATION_MODULE]}
    else:
        config.pop("custom_imports", None)
    return config


def _format_literal(value: Any) -> str:
    if isinstance(value, dict):
        items = (f"{_format_literal(key)}: {_format_literal(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list | tuple):
        text = "".join(f"{_format_literal(item)}, " for item in value)
        return f"[{text}]" if isinstance(value, list) else f"({text})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    # MMEngine substitutes templates in double braces before it executes a config.
    return repr(value).replace("{", r"\x7b")


def format_stored_config(config: dict[str, Any]) -> str:
    """Return text that both `parse_stored_config` and MMEngine read as `config`."""
    return "".join(f"{name} = {_format_literal(value)}\n" for name, value in config.items())
