"""The YAML file of a YOLO data set, and the splits that it defines."""

import os
import re
import unicodedata
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from dtd_yolo.data.annotations import ImageAnnotation
from dtd_yolo.data.fields import parse_non_negative_int
from dtd_yolo.data.file_index import FileIndex
from dtd_yolo.data.names import normalize_path
from dtd_yolo.data.parsing import read_text, read_yaml, wrap_parse_errors
from dtd_yolo.data.split_files import apply_split_lists
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.errors import UserError

# `read_yaml` returns these scalars as strings.
BOOLEAN_SCALARS = ("true", "false", "True", "False")
NULL_SCALARS = ("", "null", "~", "None")
VAL_SPELLINGS = ("val", "valid", "validation")
SPLIT_BY_KEY = {"train": "train", "test": "test"} | dict.fromkeys(VAL_SPELLINGS, "val")


def read_dataset_configs(file_index: FileIndex) -> dict[Path, dict[str, Any]]:
    """Return the content of each YAML file that names classes or gives the path of a split."""
    paths = file_index.get_files(".yaml", ".yml")
    if file_index.config_file:
        paths = [file_index.config_file]
    return {path: content for path in paths if (content := _read_dataset_config(path))}


def _read_dataset_config(path: Path) -> dict[str, Any] | None:
    if not re.search(r"\b(?:names|nc|train)\W*:", read_text(path)):
        return None
    content = read_yaml(path)
    if not isinstance(content, dict):
        return None
    split_keys = SPLIT_BY_KEY.keys() if "nc" in content else {"train"}
    has_split = any(
        isinstance(content.get(key), str | list) and content[key] not in BOOLEAN_SCALARS
        for key in split_keys
    )
    return content if "names" in content or has_split else None


class YoloDatasetConfig:
    """The YAML file that applies to a data directory.

    Attributes:
        file: the YAML file that the user gave, or else the topmost one that describes a data set.
        split_sources: each split that `file` defines, with an image directory or a split list.
    """

    def __init__(self, file_index: FileIndex, log: ValidationLog) -> None:
        self.file_index = file_index
        self._log = log
        self._contents = read_dataset_configs(file_index)
        self.file = min(self._contents, key=self._get_priority, default=None)
        self.content: dict[str, Any] = self._contents[self.file] if self.file else {}
        self.split_sources = self._resolve_split_sources(self.file) if self.file else []

    @property
    def class_count(self) -> int | None:
        text = self.content.get("nc")
        return parse_non_negative_int(text, "class count", f"{self.file}: nc") if text else None

    def get_relevant_contents(self) -> dict[Path, dict[str, Any]]:
        """Return the YAML files that may describe the images in use, with `file` first."""
        if not self.file:
            return {}
        contents = {self.file: self.content}
        for path, content in self._contents.items():
            if (
                not self.split_sources
                or len(path.parts) == len(self.file.parts)
                or any(source.is_relative_to(path.parent) for _, source in self.split_sources)
            ):
                contents[path] = content
        return contents

    def index_data_directory(self) -> FileIndex:
        """Return the index of the user's directory, or of the external one that `file` names."""
        sources = [source for _, source in self.split_sources]
        if all(source.is_relative_to(self.file_index.root) for source in sources):
            return self.file_index
        root = Path(os.path.commonpath([source.parent for source in sources]))
        return FileIndex(root.parent if root.name == "images" else root)

    def apply_splits(self, annotations: list[ImageAnnotation]) -> list[ImageAnnotation]:
        """Copy each annotation into every split whose source contains its image."""
        split_lists: dict[str, list[Path]] = {}
        assigned_annotations = []
        for split, source in self.split_sources:
            if source.is_file():
                split_lists.setdefault(split, []).append(source)
                continue
            prefix = os.path.join(source, "")
            assigned_annotations += [
                replace(annotation, split=split)
                for annotation in annotations
                if str(annotation.media_path).startswith(prefix)
            ]
        if split_lists:
            listed_annotations = apply_split_lists(annotations, split_lists, self._log)
            assigned_annotations += [
                annotation for annotation in listed_annotations if annotation.split
            ]

        # A split that the YAML file omits may still have a directory.
        defined_splits = {split for split, _ in self.split_sources}
        omitted_splits = {"val", "test"} - defined_splits if defined_splits else set()
        assigned_paths = {annotation.media_path for annotation in assigned_annotations}
        for annotation in annotations:
            if annotation.media_path in assigned_paths:
                continue
            directory_split = self.file_index.get_split(annotation.media_path)
            if directory_split in omitted_splits:
                annotation = replace(annotation, split=directory_split)
            assigned_annotations.append(annotation)
        return assigned_annotations

    def _get_priority(self, path: Path) -> tuple[int, bool, bool]:
        """Return a sort key that prefers a shallow file, a usual name, and class names."""
        has_usual_name = path.stem in ("data", "dataset")
        return len(path.parts), not has_usual_name, "names" not in self._contents[path]

    def _resolve_split_sources(self, config_file: Path) -> list[tuple[str, Path]]:
        split_sources = []
        for key, split in SPLIT_BY_KEY.items():
            value = self.content.get(key, [])
            for text in value if isinstance(value, list) else [value]:
                if text in NULL_SCALARS:
                    continue
                with wrap_parse_errors("a path", f"{config_file}: {key}"):
                    base_path = normalize_path(self.content.get("path") or ".")
                    candidates = _list_candidates(
                        normalize_path(text), base_path, config_file.parent
                    )
                if source := next(filter(os.path.exists, candidates), None):
                    split_sources.append((split, source))
                elif split == "test":  # Roboflow writes this key even without a test split.
                    self._log.add("test split named but absent", f"{config_file}: {text}")
                else:
                    listing = "".join(f"\n  {path}" for path in candidates)
                    raise UserError(f"{config_file}: cannot find {key}: {text}. Tried:{listing}")
        return split_sources


def _list_candidates(
    split_path: PurePosixPath, base_path: PurePosixPath, config_directory: Path
) -> list[Path]:
    """Return the paths that `split_path` may denote, in search order.

    Its tails below `config_directory` come first, because the YAML file was often written for
    another machine. `base_path` is the value of its `path` key.
    """
    full_path = base_path / split_path
    parts = _get_named_parts(full_path)
    min_tail_length = min(2, len(_get_named_parts(split_path)))
    candidates = [
        config_directory.joinpath(*parts[start:])
        for start in range(len(parts) - min_tail_length + 1)
    ]
    candidates += [config_directory / full_path, config_directory / split_path]
    if split_path.is_absolute() or ":" in str(split_path):
        candidates.append(config_directory / split_path.name)

    depth = len(config_directory.parts)
    candidates += [
        _replace_val_spelling(candidate, spelling, depth)
        for candidate in candidates
        for spelling in VAL_SPELLINGS
    ]
    paths = [os.path.normpath(candidate) for candidate in candidates]
    prefix = os.path.join(config_directory, "")
    paths += [
        prefix + unicodedata.normalize(form, path.removeprefix(prefix))
        for path in paths
        if path.startswith(prefix)
        for form in ("NFC", "NFD")
    ]
    return list(dict.fromkeys(map(Path, paths)))


def _get_named_parts(path: PurePosixPath) -> list[str]:
    return [part for part in path.parts if part not in ("/", "..")]


def _replace_val_spelling(path: Path, spelling: str, start_index: int) -> Path:
    """Replace each of `VAL_SPELLINGS` by `spelling`, in the components from `start_index`."""
    tail = [spelling if part in VAL_SPELLINGS else part for part in path.parts[start_index:]]
    return Path(*path.parts[:start_index], *tail)
