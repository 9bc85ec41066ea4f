"""Normalization and parsing of file and directory names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from dtd_yolo.media.discovery import IMAGE_SUFFIXES

IMAGE_TOKENS = {"images", "image", "img", "imgs", "jpegimages"}
LABEL_TOKENS = {"labels", "label", "annotations", "annotation", "ann", "xml", "xmls", "txt"}
BACKGROUND_TOKENS = {"background", "backgrounds", "negative", "negatives", "empty"}
_ROLE_TOKENS = IMAGE_TOKENS | LABEL_TOKENS
_GENERIC_TOKENS = _ROLE_TOKENS | {"obj", "dev", "data", "set", "list", "split", "files"}
_SPLIT_PATTERN = re.compile(r"(?<![a-z])(train|val|test)(?:id|idation|ing|val)?(?:set)?(?![a-z])")
# Label Studio prepends 8 hexadecimal digits, or a whole UUID, to the name of an upload.
_UPLOAD_PREFIX_PATTERN = re.compile(r"^[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?(?:-|__)")


def normalize_name(name: str) -> str:
    """Fold case and Unicode composition, which file systems and archivers change."""
    return unicodedata.normalize("NFC", name.casefold())


def normalize_path(text: str) -> PurePosixPath:
    """Parse a path that was written on any operating system."""
    return PurePosixPath(text.strip().replace("\\", "/"))


def _tokenize_name(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", normalize_name(unquote(name)))


def find_split_token(name: str) -> str | None:
    """Return the split that `name` mentions, if any.

    >>> find_split_token("instances_valid2017"), find_split_token("train_val")
    ('val', 'train')
    """
    splits = _SPLIT_PATTERN.findall(name.casefold())
    if splits[-2:] == ["train", "val"]:
        return "train"
    return splits[-1] if splits else None


def get_non_split_tokens(name: str) -> tuple[str, ...]:
    """Return the tokens of `name` that are not splits, numbers or generic terms.

    >>> get_non_split_tokens("val_images"), get_non_split_tokens("test_flight_2")
    ((), ('flight',))
    """
    tokens = _tokenize_name(_SPLIT_PATTERN.sub(" ", name.casefold()))
    return tuple(
        token for token in tokens if token not in _GENERIC_TOKENS and not token.isdecimal()
    )


def parse_split_name(name: str) -> str | None:
    """Return the split if `name` denotes only a split, like `train2017` but not `test_flight`."""
    return None if get_non_split_tokens(name) else find_split_token(name)


@lru_cache(4096)
def strip_role_tokens(directory_name: str) -> str:
    """Remove the tokens that mark a directory as containing images or labels."""
    return " ".join(token for token in _tokenize_name(directory_name) if token not in _ROLE_TOKENS)


def get_media_stem(path: Path | PurePosixPath) -> str:
    """Return the normalized stem, which is equal for `a.JPG`, `a.txt` and `a.jpg.txt`."""
    stem = normalize_name(path.stem)
    inner_stem, inner_suffix = os.path.splitext(stem)
    return inner_stem if inner_suffix in IMAGE_SUFFIXES else stem


def _decode_stem(stem: str) -> str:
    """Undo percent-encoding, drop an encoded directory, and replace spaces as uploads do."""
    return re.split(r"[/\\]|\?d=", normalize_name(unquote(stem)))[-1].replace(" ", "_")


class StemIndex:
    """An index that resolves a stem rewritten by an annotation tool to that of an existing file.

    >>> StemIndex({"sky 1"}).resolve_stem("9f3a61c3-sky%201")
    'sky 1'
    """

    def __init__(self, stems: Collection[str]) -> None:
        self._stems = stems

    @cached_property
    def _stems_by_decoded_name(self) -> dict[str, set[str]]:
        stems_by_name = defaultdict(set)
        for stem in self._stems:
            stems_by_name[_decode_stem(stem)].add(stem)
        return stems_by_name

    @cached_property
    def _stems_by_unprefixed_name(self) -> dict[str, set[str]]:
        stems_by_name = defaultdict(set)
        for name, stems in self._stems_by_decoded_name.items():
            stems_by_name[_UPLOAD_PREFIX_PATTERN.sub("", name)].update(stems)
        return stems_by_name

    def resolve_stem(self, stem: str) -> str:
        """Return the one existing stem that `stem` denotes, or else `stem` itself."""
        if stem in self._stems:
            return stem
        name = _decode_stem(stem)
        # The prefix is never stripped from both names, because a date has the same form.
        matches = (
            self._stems_by_decoded_name.get(name)
            or self._stems_by_decoded_name.get(_UPLOAD_PREFIX_PATTERN.sub("", name))
            or self._stems_by_unprefixed_name.get(name, set())
        )
        return next(iter(matches)) if len(matches) == 1 else stem
