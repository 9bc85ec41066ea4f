"""The validated data set that training, testing and reports use."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.errors import UserError

SPLITS = ("train", "val", "test")
Item = TypeVar("Item")


def sample_evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Return up to `count` evenly spaced items, from the first to the last."""
    indices = np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)
    return [items[index] for index in indices]


def normalize_class_name(name: str) -> str:
    """Fold case, whitespace and Unicode form, so that spellings of one class compare equal."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def find_class_indices(classes: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Return the index in `classes` of each of `names`, in any spelling, or None if absent."""
    index_by_name: dict[str, int] = {}
    for index, class_name in enumerate(classes):
        index_by_name.setdefault(normalize_class_name(class_name), index)
    return [index_by_name.get(normalize_class_name(name)) for name in names]


def find_class_index(classes: Sequence[str], names: Sequence[str]) -> int | None:
    """Return the index in `classes` of the first of `names` that is present, or None."""
    indices = find_class_indices(classes, names)
    return next((index for index in indices if index is not None), None)


@dataclass(slots=True, eq=False)
class Sample:
    """One image, or one video frame in the frame cache.

    Attributes:
        size: the width and height of the upright image.
        boxes: (N, 4) float32, inside the image.
        class_ids: (N,) int64.
        ignored_boxes: (M, 4) crowds and difficult objects, excluded from the loss and from scoring.
        ignored_class_ids: (M,) int64.
        loose: the boxes give the position and class of each object, but not its size.
        dataset_index: the index of the data directory that contains the sample.
        scene: an id that is equal for the frames of one video and for near-duplicates.
        clip: the video or image sequence that `frame` indexes.
    """

    path: Path
    size: tuple[int, int]
    boxes: np.ndarray
    class_ids: np.ndarray
    ignored_boxes: np.ndarray
    ignored_class_ids: np.ndarray
    loose: bool = False
    dataset_index: int = 0
    scene: int = 0
    clip: Path | None = None
    frame: int | None = None

    @property
    def name(self) -> str:
        return f"{self.clip} frame {self.frame}" if self.clip else str(self.path)

    @property
    def stem(self) -> str:
        """The stem of an output file that is derived from this sample."""
        return f"{self.clip.stem}_{self.frame:06d}" if self.clip else self.path.stem


def has_boxes(samples: Sequence[Sample]) -> bool:
    return any(len(sample.boxes) for sample in samples)


@dataclass
class AnnotatedDataset:
    """The classes, and the samples of each split.

    Attributes:
        formats: the label format of each data directory, in the order given.
        leaks: for `val` and `test`, each sample whose scene is also in an earlier split, paired
            with a sample of that scene from the earlier split.
    """

    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]
    formats: dict[str, str] = field(default_factory=dict)
    validation_log: ValidationLog = field(default_factory=ValidationLog)
    leaks: dict[str, list[tuple[Sample, Sample]]] = field(default_factory=dict)

    def get_fitting_samples(self) -> list[Sample]:
        """Return the samples to fit or calibrate on: `train` if it has a box, otherwise all."""
        train_samples = self.splits.get("train", [])
        return train_samples if has_boxes(train_samples) else self.get_split("all")

    def get_split(self, name: str) -> list[Sample]:
        """Return the samples of one split, or every sample once if `name` is "all"."""
        if name == "all":
            sample_by_path = {
                sample.path: sample for samples in self.splits.values() for sample in samples
            }
            return list(sample_by_path.values())
        if name not in self.splits:
            raise UserError(
                f"the data has no {name!r} split, only {', '.join(self.splits)};"
                " choose one, or all, with --split"
            )
        return self.splits[name]
