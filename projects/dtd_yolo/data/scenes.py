"""Grouping of images into scenes: those from one video or one photo, and near-duplicates."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dtd_yolo.data.annotations import ImageAnnotation
from dtd_yolo.data.deduplication import find_near_duplicate_pairs
from dtd_yolo.data.names import normalize_name
from dtd_yolo.media.discovery import IMAGE_SUFFIXES, VIDEO_SUFFIXES

MIN_SLICE_SIZE = 32
_IMAGE_TYPES = "|".join(suffix[1:] for suffix in sorted(IMAGE_SUFFIXES))
# An all-digit suffix such as .264 is indistinguishable from a number in a name.
_VIDEO_TYPES = "|".join(suffix[1:] for suffix in sorted(VIDEO_SUFFIXES) if not suffix[1:].isdigit())
_SAHI_SLICE_PATTERN = re.compile(r"(.+)" + r"_(0|[1-9]\d{0,5})" * 4)
# Group 1 of each pattern is the name of the source.
_DERIVED_NAME_PATTERNS = (
    re.compile(rf"(.+?)(?:_(?:{_IMAGE_TYPES}))?\.rf\.[0-9a-z]+"),  # Roboflow copy
    re.compile(rf"(.+[._-](?:{_VIDEO_TYPES}))[-_#]+(?:t[=-]|frame[-_]?)?\d[\d._-]*"),  # a_mp4-12
    re.compile(r"(.+?)[-_]+frame[-_]?\d+"),
    re.compile(r"(.+?)__[\d.]+__\d+___\d+"),  # DOTA patch
    re.compile(r"(.+)[-_](?:tile|slice|patch)[-_]?\d+[-_]\d+"),
)


def compute_scene_ids(
    annotations: Sequence[ImageAnnotation], thumbnails: Sequence[bytes]
) -> list[int]:
    """Return the connected component of each image. Edges join near-duplicates and equal keys."""
    first_index_by_key: dict[Hashable, int] = {}
    equal_key_pairs = [
        (first_index_by_key.setdefault(key, index), index)
        for index, key in enumerate(_get_scene_keys(annotations))
    ]
    edges = np.concatenate([find_near_duplicate_pairs(thumbnails), equal_key_pairs])
    image_count = len(annotations)
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(image_count, image_count))
    _, component_ids = connected_components(graph, directed=False)
    return component_ids.tolist()


def get_source_name(stem: str) -> str:
    """Strip the suffixes that frame extraction, slicing and augmentation add to a file stem.

    >>> get_source_name("flight_mp4-12_jpg.rf.0a1b"), get_source_name("photo_0_0_640_640")
    ('flight_mp4', 'photo')
    """
    if match := _SAHI_SLICE_PATTERN.fullmatch(stem):
        x1, y1, x2, y2 = map(int, match.groups()[1:])
        if min(x2 - x1, y2 - y1) >= MIN_SLICE_SIZE:
            return get_source_name(match[1])
    for pattern in _DERIVED_NAME_PATTERNS:
        if match := pattern.fullmatch(stem):
            return get_source_name(match[1])
    return stem


def _get_scene_keys(annotations: Sequence[ImageAnnotation]) -> list[Hashable]:
    """Return one key per annotation. Annotations with equal keys belong to one scene."""
    stems = [normalize_name(annotation.media_path.stem) for annotation in annotations]
    source_by_stem = {stem: get_source_name(stem) for stem in set(stems)}
    sources_with_copies = {source for stem, source in source_by_stem.items() if source != stem}
    keys: list[Hashable] = []
    for annotation, stem in zip(annotations, stems, strict=True):
        source = source_by_stem[stem]
        default_key = source if source in sources_with_copies else annotation.media_path
        keys.append(annotation.scene_key or annotation.group_path or annotation.clip or default_key)
    return keys
