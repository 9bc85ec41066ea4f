"""Lookup of the images that a label file lists, possibly by paths from another machine."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from dtd_yolo.data.file_index import FileIndex, group_paths
from dtd_yolo.data.file_matching import check_single_directory
from dtd_yolo.data.names import get_media_stem, normalize_name, normalize_path, strip_role_tokens


class ImageFinder:
    def __init__(self, file_index: FileIndex) -> None:
        self._file_index = file_index
        self._images = set(file_index.images)
        self._images_by_stem = group_paths(file_index.images, get_media_stem)
        self._images_by_key = group_paths(file_index.images, lambda path: self._get_key(path, path))
        self._splits = set(map(file_index.get_split, file_index.images))

    def find_images(
        self, names: Sequence[tuple[str, str | None]], label_file: Path
    ) -> list[Path | None]:
        """Return the image, or None, for each (written path, split) pair of `names`.

        A match by stem alone is rejected if another name matches the same image.
        """
        queries = [(normalize_path(name), split) for name, split in names]
        exact_matches = [self._find_by_directory(*query, label_file) for query in queries]
        matches = [
            exact_match or self._find_by_stem(*query, label_file)
            for exact_match, query in zip(exact_matches, queries, strict=True)
        ]
        match_counts = Counter(matches)
        return [
            match if exact_match or match_counts[match] == 1 else None
            for exact_match, match in zip(exact_matches, matches, strict=True)
        ]

    def _get_key(
        self, directory_hint: Path | PurePosixPath, name: Path | PurePosixPath
    ) -> tuple[str, str]:
        """Return the nearest parent of `directory_hint` not named like `images`, and the stem."""
        parent_names = map(strip_role_tokens, reversed(directory_hint.parts[:-1]))
        return next(filter(None, parent_names), ""), self._file_index.resolve_stem(name)

    def _find_by_directory(
        self, path: PurePosixPath, split: str | None, label_file: Path
    ) -> Path | None:
        for base_directory in (label_file.parent, self._file_index.root):
            if base_directory / path in self._images:
                return base_directory / path
        hints: list[Path | PurePosixPath] = [path]
        if len(path.parts) <= 1:
            # A bare name may be in a directory that is named after the label file or its parent.
            hints = [label_file.with_suffix("") / "image", label_file]
        for hint in hints:
            if candidates := self._images_by_key.get(self._get_key(hint, path)):
                return self._select_closest(candidates, path, split, label_file)
        return None

    def _find_by_stem(
        self, path: PurePosixPath, split: str | None, label_file: Path
    ) -> Path | None:
        candidates = self._images_by_stem.get(self._file_index.resolve_stem(path), [])
        return self._select_closest(candidates, path, split, label_file)

    def _select_closest(
        self, candidates: list[Path], path: PurePosixPath, split: str | None, label_file: Path
    ) -> Path | None:
        def compute_rank(image: Path) -> tuple[int, bool, int]:
            return (
                _count_common_prefix(image.parts[::-1], path.parts[::-1]),
                self._file_index.get_split(image) == split,
                _count_common_prefix(image.parts, label_file.parts),
            )

        # A split without a directory may take its images from the directory of any other split.
        if split and split in self._splits:
            candidates = self._file_index.filter_by_split(candidates, split)
        if len(candidates) > 1:
            ranks = {image: compute_rank(image) for image in candidates}
            best_rank = max(ranks.values())
            candidates = [image for image, rank in ranks.items() if rank == best_rank]
            check_single_directory(candidates, label_file)
        return candidates[0] if candidates else None


def _count_common_prefix(first_parts: Iterable[str], second_parts: Iterable[str]) -> int:
    count = 0
    for first, second in zip(first_parts, second_parts, strict=False):
        if normalize_name(first) != normalize_name(second):
            break
        count += 1
    return count
