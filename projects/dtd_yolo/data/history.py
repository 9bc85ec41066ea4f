"""The data settings that a model stores, so that its data is split the same way again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

SPLIT_OPTIONS = ("split_by", "split_seed", "frame_step")


def to_directory_list(roots: Any) -> list:
    """Normalize a `data_root`, which is one directory, several or None."""
    return [roots] if isinstance(roots, str | Path) else list(roots or ())


def to_absolute_paths(roots: Any) -> list[str]:
    return [os.path.abspath(os.path.expanduser(root)) for root in to_directory_list(roots)]


def get_directory_names(config: Any) -> list[str]:
    return [Path(root).name for root in to_directory_list(config.get("data_root"))]


def get_split_history(config: Any) -> dict[str, Any]:
    """Return the names of the data directories, without their paths, and how they were split."""
    options = config.get("data_options") or {}
    split_options = {key: options[key] for key in SPLIT_OPTIONS if key in options}
    return {"data_root": get_directory_names(config), "data_options": split_options}


def get_inherited_data_options(roots: Any, trained_with: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of the run `trained_with` that apply to `roots`.

    All apply to the same paths, and the split options to a directory of the same name.
    """
    if to_absolute_paths(roots) == to_directory_list(trained_with.get("data_root")):
        return dict(trained_with.get("data_options") or {})
    if set(get_directory_names({"data_root": roots})) & set(get_directory_names(trained_with)):
        return get_split_history(trained_with)["data_options"]
    return {}


def select_data(
    config: Mapping[str, Any],
    roots: Any,
    options: Mapping[str, Any],
    trained_with: Mapping[str, Any],
) -> dict[str, Any]:
    """Return `data_root` and `data_options`.

    Explicit `roots` and `options` take precedence. Otherwise the directories are the config's or
    the model's, and they are read as the model's run read them.
    """
    roots = to_absolute_paths(roots or config.get("data_root") or trained_with.get("data_root"))
    inherited_options = get_inherited_data_options(roots, trained_with)
    merged_options = {**(config.get("data_options") or {}), **inherited_options, **options}
    return {"data_root": roots, "data_options": merged_options}
