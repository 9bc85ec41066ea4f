"""The records that the crop sampler exchanges with the dataset and the mining hook."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class PasteRequest(NamedTuple):
    """A labeled object to paste, with its horizontal and vertical scale."""

    frame_index: int
    box_index: int
    scale: tuple[float, float]


@dataclass(frozen=True, slots=True)
class CropRequest:
    """Everything that determines a crop, so that any worker produces the same one.

    Attributes:
        focus_box: a box to keep inside the crop; None for a uniformly random position.
        scale: the horizontal and vertical magnification.
        seed: the seed of every random transform.
        pastes: the candidates for `RandomCopyPaste`.
    """

    frame_index: int
    focus_box: tuple[float, ...] | None
    scale: tuple[float, float]
    crop_size: int
    seed: int
    pastes: tuple[PasteRequest, ...] = ()


@dataclass(frozen=True)
class HardNegatives:
    """K false positives on training frames.

    Attributes:
        frame_indices: (K,) int64.
        boxes: (K, 4) in the coordinates of `FrameCache`'s frames.
        scores: (K,) the sampling weights.
    """

    frame_indices: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, selection: np.ndarray) -> "HardNegatives":
        return HardNegatives(
            self.frame_indices[selection], self.boxes[selection], self.scores[selection]
        )

    @classmethod
    def concatenate(cls, parts: Sequence["HardNegatives"]) -> "HardNegatives":
        return cls(
            np.concatenate([part.frame_indices for part in parts]),
            np.concatenate([part.boxes for part in parts], dtype=np.float64),
            np.concatenate([part.scores for part in parts], dtype=np.float64),
        )
