"""A read-only index of the files in a data directory."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path, PurePosixPath

from dtd_yolo.data.names import (
    StemIndex,
    find_split_token,
    get_media_stem,
    get_non_split_tokens,
    strip_role_tokens,
)
from dtd_yolo.media.discovery import IMAGE_SUFFIXES, VIDEO_SUFFIXES, iter_files
from dtd_yolo.utils.errors import UserError

MAX_FILES = 2_000_000
FILES_SEARCHED_PER_DIRECTORY = 5
READ_BLOCK_BYTES = 2**24


def group_paths(
    paths: Iterable[Path], get_key: Callable[[Path], Hashable]
) -> dict[Hashable, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[get_key(path)].append(path)
    return dict(groups)


class FileIndex:
    """Every visible file below `root`, listed in one traversal.

    Attributes:
        config_file: the YAML file that the user gave instead of the directory, if any.
    """

    def __init__(self, root: Path, config_file: Path | None = None) -> None:
        self.root = root
        self.config_file = config_file
        self._files = list(islice(iter_files(root), MAX_FILES + 1))
        if len(self._files) > MAX_FILES:
            raise UserError(f"{root}: more than {MAX_FILES:,} files")
        self._files_by_suffix = group_paths(self._files, lambda path: path.suffix.lower())
        self.images = self.get_files(*IMAGE_SUFFIXES)
        self.videos = self.get_files(*VIDEO_SUFFIXES)

    def get_files(self, *suffixes: str) -> list[Path]:
        return [
            path for suffix in sorted(suffixes) for path in self._files_by_suffix.get(suffix, ())
        ]

    def contains_marker(self, suffix: str, marker: bytes) -> bool:
        """Return whether one of the first few `suffix` files of any directory contains `marker`."""
        for _, paths in groupby(self.get_files(suffix), os.path.dirname):
            for path in islice(paths, FILES_SEARCHED_PER_DIRECTORY):
                with path.open("rb") as file:
                    while block := file.read(READ_BLOCK_BYTES):
                        if marker in block:
                            return True
        return False

    def get_parent_names(self, path: Path) -> tuple[str, ...]:
        """Return the names of the directories between the root and `path`."""
        return path.parts[len(self.root.parts) : -1]

    def get_matching_key(self, path: Path) -> tuple[str, ...]:
        """Return a key that is equal for `train/images/a.jpg` and `labels/train/a.txt`."""
        return tuple(filter(None, map(strip_role_tokens, self.get_parent_names(path))))

    def get_split(self, path: Path) -> str | None:
        """Return the split that a directory between the root and `path` is named after."""
        return self._split_by_parent_names.get(self.get_parent_names(path))

    def filter_by_split(self, paths: Iterable[Path], split: str) -> list[Path]:
        """Return those of `paths` that are not in the directory of another split."""
        return [path for path in paths if self.get_split(path) in (None, split)]

    def resolve_stem(self, name: Path | PurePosixPath) -> str:
        """Return the stem of the image or video that a label file or a written name denotes."""
        return self._stem_index.resolve_stem(get_media_stem(name))

    def has_media(self, label_file: Path, suffixes: Collection[str]) -> bool:
        """Return whether an image or video has the stem of `label_file` and one of `suffixes`."""
        media_suffixes = self._suffixes_by_stem.get(self.resolve_stem(label_file), set())
        return not media_suffixes.isdisjoint(suffixes)

    @cached_property
    def _split_by_parent_names(self) -> dict[tuple[str, ...], str | None]:
        directories = set(map(self.get_parent_names, self._files))
        split_by_name = _find_split_names({name for names in directories for name in names})
        return {
            names: next(filter(None, map(split_by_name.get, names)), None) for names in directories
        }

    @cached_property
    def _suffixes_by_stem(self) -> dict[str, set[str]]:
        suffixes_by_stem = defaultdict(set)
        for path in self.images + self.videos:
            suffixes_by_stem[get_media_stem(path)].add(path.suffix.lower())
        return suffixes_by_stem

    @cached_property
    def _stem_index(self) -> StemIndex:
        return StemIndex(self._suffixes_by_stem)


def _find_split_names(directory_names: Iterable[str]) -> dict[str, str]:
    """Map the names that denote a split to that split.

    `drone_test` denotes one if `drone_train` exists too. `test_flight` alone does not.
    """
    candidates = {name: split for name in directory_names if (split := find_split_token(name))}
    splits_by_tokens = defaultdict(set)
    for name, split in candidates.items():
        splits_by_tokens[get_non_split_tokens(name)].add(split)
    split_by_name = {}
    for name, split in candidates.items():
        other_tokens = get_non_split_tokens(name)
        if not other_tokens or len(splits_by_tokens[other_tokens]) > 1:
            split_by_name[name] = split
    return split_by_name
