"""The process-wide cache of parsed data directories.

Parsing reads every annotation file and image header, so the train, val and test datasets of a run
share one result. The cache is not invalidated when files change.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from dtd_yolo.data.history import to_directory_list
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.options import DataOptions
from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.utils.errors import UserError

DataRoot = str | Path | Sequence[str | Path] | None

_datasets: LRUCache[str, AnnotatedDataset] = LRUCache(maxsize=8)


def load_cached_dataset(
    data_root: DataRoot, data_options: Mapping[str, Any] | None
) -> AnnotatedDataset:
    """Parse `data_root`, or return the cached result. Callers must not modify it."""
    data_options = data_options or {}
    if unknown_keys := data_options.keys() - {field.name for field in fields(DataOptions)}:
        raise UserError(f"data_options has no setting called {min(unknown_keys)!r}")
    options = DataOptions(**data_options)
    directories = to_directory_list(data_root)
    key = json.dumps([Path.cwd(), directories, asdict(options)], default=str)
    if key not in _datasets:
        _datasets[key] = load_data(directories, options)
    return _datasets[key]


def clear_dataset_cache() -> None:
    """Make the next `load_cached_dataset` call read the files again."""
    _datasets.clear()
