"""The options that control how data directories are read and split."""

from collections.abc import Sequence
from dataclasses import dataclass

from dtd_yolo.data.formats import FORMATS
from dtd_yolo.data.splits import SPLIT_MODES
from dtd_yolo.utils.errors import UserError


@dataclass(frozen=True)
class DataOptions:
    """The `data_options` of a config.

    Attributes:
        format: the label format to read in a directory that has several.
        frame_step: use every n-th frame of videos and image sequences.
        loose: the directories whose boxes give an object's position and class, but not its size.
        rename: (old, new) class names.
        ignore: the classes whose objects become background.
        split_by: one of `SPLIT_MODES`.
        split_seed: the seed of generated splits.
    """

    format: str | None = None
    frame_step: int = 1
    loose: Sequence[str] = ()
    rename: Sequence[Sequence[str]] = ()
    ignore: Sequence[str] = ()
    split_by: str = "given"
    split_seed: int = 0

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise UserError(f"unknown format {self.format!r}; choose from {', '.join(FORMATS)}")
        if self.split_by not in SPLIT_MODES:
            raise UserError(
                f"split_by must be one of {', '.join(SPLIT_MODES)}, not {self.split_by!r}"
            )
        if self.frame_step < 1:
            raise UserError(f"frame_step must be at least 1, not {self.frame_step}")
        if self.split_seed < 0:
            raise UserError(f"split_seed must be at least 0, not {self.split_seed}")
