"""Renaming keys and registered types in place."""

from collections.abc import Mapping
from typing import Any

from dtd_yolo.utils.config_tree import iter_config_dicts


def rename_keys(section: dict[str, Any], new_names: Mapping[str, str]) -> None:
    """Keep the order of the keys, which orders hooks of one priority."""
    items = [(new_names.get(key, key), value) for key, value in section.items()]
    section.clear()
    section.update(items)


def rename_types(config: dict[str, Any], new_names: Mapping[str, str]) -> None:
    for section in iter_config_dicts(config):
        if isinstance(name := section.get("type"), str):
            scope, separator, name = name.rpartition(".")
            section["type"] = scope + separator + new_names.get(name, name)
