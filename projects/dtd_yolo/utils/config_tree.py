"""Traverse nested configs."""

from collections.abc import Iterator
from typing import Any


def iter_config_dicts(node: Any) -> Iterator[dict]:
    """Yield every dictionary in a config, at any depth."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from iter_config_dicts(child)
