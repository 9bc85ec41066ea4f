"""The class names of a YOLO data set, from YAML files and class lists such as `classes.txt`."""

import re
from pathlib import Path
from typing import Any

from dtd_yolo.data.formats.yolo_config import YoloDatasetConfig
from dtd_yolo.data.names import normalize_path
from dtd_yolo.data.parsing import read_text, wrap_parse_errors
from dtd_yolo.data.structures import normalize_class_name
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.errors import UserError

CLASS_LIST_NAMES = ("classes.txt", "class_names.txt")
CLASS_LIST_SUFFIXES = (".names", ".labels")


def read_class_names(
    config: YoloDatasetConfig, class_ids: set[int], label_directories: set[Path], log: ValidationLog
) -> list[str] | None:
    """Return the names by class id. Every file that names the labels in use must agree."""
    names_by_file = {
        path: _parse_yaml_names(path, content, class_ids)
        for path, content in config.get_relevant_contents().items()
        if content.get("names")
    }
    has_yaml_names = bool(names_by_file)
    file_index = config.file_index
    class_lists = file_index.get_files(*CLASS_LIST_SUFFIXES)
    class_lists += [
        path for path in file_index.get_files(".txt") if path.name.casefold() in CLASS_LIST_NAMES
    ]
    ancestors = {
        path for directory in label_directories for path in (directory, *directory.parents)
    }
    for path in class_lists:
        if has_yaml_names and (file_index.config_file or path.parent not in ancestors):
            log.add("class list that the YAML file overrides, not used", path)
        else:
            names_by_file[path] = _read_class_list(path, class_ids)
    if not names_by_file:
        return None

    longest_file = max(names_by_file, key=lambda path: len(names_by_file[path]))
    expected_names = list(map(normalize_class_name, names_by_file[longest_file]))
    for path, names in names_by_file.items():
        if list(map(normalize_class_name, names)) != expected_names[: len(names)]:
            raise UserError(
                f"{path} and {longest_file} name different classes; remove the stale one, pass"
                " each set as a separate --data, or give --data the YAML file to use"
            )
    return names_by_file[longest_file] or None


def _read_class_list(path: Path, class_ids: set[int]) -> list[str]:
    """Read one name per line.

    Tools differ on whether a blank line takes a class id, so the `class_ids` in use decide.
    """
    lines = [line.strip() for line in read_text(path).rstrip().splitlines()]
    names = list(filter(None, lines))
    if len(names) == 1 and "," in names[0]:
        raise UserError(f"{path}:1: expected one class name per line, found {names[0]!r}")
    if not all(class_id < len(lines) and lines[class_id] for class_id in class_ids):
        return names
    if max(class_ids, default=-1) >= len(names):
        return lines
    for class_id in class_ids:
        if lines[class_id] != names[class_id]:
            raise UserError(
                f"{path}:{lines.index('') + 1}: blank line, so class id {class_id} could be"
                f" {lines[class_id]!r} or {names[class_id]!r}; remove the line or name it"
            )
    return names


def _parse_yaml_names(config_file: Path, content: dict[str, Any], class_ids: set[int]) -> list[str]:
    names = content["names"]
    if isinstance(names, str):
        names = _parse_scalar_names(config_file, names, class_ids)
    with wrap_parse_errors(
        "a list or map of class names, numbered from 0", f"{config_file}: names"
    ):
        if isinstance(names, dict):
            names = [names[str(index)] for index in range(len(names))]
        names = list(map(str.strip, names))
    class_count = content.get("nc")
    if class_count and class_count != str(len(names)):
        raise UserError(
            f"{config_file}: nc is {class_count}, but names has {len(names)}: {names[:5]}"
        )
    return names


def _parse_scalar_names(config_file: Path, text: str, class_ids: set[int]) -> list[str]:
    """Interpret a string value of `names` as the path of a class list, or as the only class."""
    list_path = normalize_path(text)
    if list_path.suffix.lower() in (*CLASS_LIST_SUFFIXES, ".txt"):
        for path in (config_file.parent / list_path, config_file.parent / list_path.name):
            if path.is_file():
                return _read_class_list(path, class_ids)
        raise UserError(f"{config_file}: cannot find names: {text}")
    if re.search(r"[,;:\n]", text):
        raise UserError(
            f"{config_file}: names is one string, {text!r}; write a list: [first, second]"
        )
    return [text]
