"""Decoded frames, kept in memory up to a fixed size."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from cachetools import LRUCache

from dtd_yolo.data.structures import Sample
from dtd_yolo.media.images import compute_fitted_size, fit_image, read_image
from dtd_yolo.utils.concurrency import map_in_threads


class FrameCache:
    """Frames scaled to fit `input_size`, in an LRU cache of `max_bytes` or at least one frame.

    Attributes:
        scales: (N, 4) the factors from each sample's boxes to its scaled frame.
        frame_bytes: (N,) the size of each decoded frame.
    """

    def __init__(
        self, samples: Sequence[Sample], input_size: tuple[int, int] | None, max_bytes: int
    ) -> None:
        self.samples = samples
        self.input_size = input_size
        self.max_bytes = max_bytes
        sizes = np.array([compute_fitted_size(*sample.size, input_size) for sample in samples])
        self.scales = np.tile(sizes / [sample.size for sample in samples], 2).astype(np.float32)
        self.frame_bytes = sizes.prod(1) * 3
        self._frames: LRUCache[int, np.ndarray] = LRUCache(
            max(max_bytes, self.frame_bytes.max()), getsizeof=_get_frame_bytes
        )

    def __deepcopy__(self, memo: dict) -> "FrameCache":
        """Share the cache: MMDetection's mixing transforms deep-copy the `results` that hold it."""
        return self

    def __getitem__(self, index: int) -> np.ndarray:
        with suppress(KeyError):
            return self._frames[index]
        frame = self._frames[index] = self._read_frame(index)
        return frame

    @property
    def cached_bytes(self) -> int:
        return int(self._frames.currsize)

    def _read_frame(self, index: int) -> np.ndarray:
        return fit_image(read_image(self.samples[index].path), self.input_size)

    def preload(self, indices: Sequence[int]) -> None:
        # `get` marks a cached frame as recently used, so that the new frames do not evict it.
        missing = [index for index in indices if self._frames.get(index) is None]
        for index, frame in zip(missing, map_in_threads(self._read_frame, missing), strict=True):
            self._frames[index] = frame

    def get_boxes(self, index: int) -> np.ndarray:
        return self.samples[index].boxes * self.scales[index]

    def get_ignored_boxes(self, index: int) -> np.ndarray:
        return self.samples[index].ignored_boxes * self.scales[index]

    def select_working_set(self, partition_index: int, seed: int) -> np.ndarray:
        """Select the frames that fit the cache: all, or one partition of a fixed permutation.

        Data directories get equal memory, and what a small one does not use goes to the others.
        Frames with and without boxes keep their proportions, with at least one of each.
        """
        rng = np.random.default_rng(seed)
        sources = np.array([sample.dataset_index for sample in self.samples])
        has_boxes = np.array([len(sample.boxes) > 0 for sample in self.samples])
        source_groups = [np.flatnonzero(sources == source) for source in np.unique(sources)]
        source_groups.sort(key=lambda indices: self.frame_bytes[indices].sum())
        selected = []
        remaining_bytes = float(self.max_bytes)
        for group_index, indices in enumerate(source_groups):
            required_bytes = self.frame_bytes[indices].sum()
            available_bytes = remaining_bytes / (len(source_groups) - group_index)
            fraction = min(1, available_bytes / required_bytes)
            remaining_bytes -= fraction * required_bytes
            for stratum in (indices[has_boxes[indices]], indices[~has_boxes[indices]]):
                count = max(1, int(fraction * len(stratum)))
                selected.append(np.roll(rng.permutation(stratum), -partition_index * count)[:count])
        return np.concatenate(selected)


def _get_frame_bytes(frame: np.ndarray) -> int:
    return frame.nbytes
