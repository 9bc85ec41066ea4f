"""The settings of a benchmark. docs/comparing.md describes their command-line options."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dtd_yolo.config.budget import Budget
from dtd_yolo.data.options import DataOptions
from dtd_yolo.media.images import check_size
from dtd_yolo.utils.errors import UserError


@dataclass(frozen=True, kw_only=True)
class BenchmarkOptions:
    """What to train, on which data, and how to measure it.

    Attributes:
        config_names: paths of config files, or names of packaged configs.
        data_directories: absolute paths.
        cfg_options: `KEY=VALUE` overrides for every config.
        train_sizes: the long sides that frames are scaled to; one row per config and size.
        extra_test_size: a long side at which every trained model is also tested.
        frame_size: the width and height of the frames that are timed.
        budget: each run's limit; None to keep each config's schedule.
        overwrite: whether to replace an earlier report instead of archiving it.
    """

    config_names: Sequence[str]
    data_directories: Sequence[str]
    data_options: DataOptions
    output_directory: Path
    split: str
    frame_size: tuple[int, int]
    cfg_options: Sequence[str] = ()
    num_seeds: int = 1
    num_jobs: int = 1
    train_sizes: Sequence[int] = ()
    extra_test_size: int | None = None
    budget: Budget | None = None
    device: str | None = None
    amp: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        check_size(*self.frame_size, "--frame")
        for option in self.cfg_options:
            if option.startswith(("data_", "randomness.seed")):
                raise UserError(
                    f"--cfg-options {option.partition('=')[0]}: a benchmark takes its data from"
                    " --data and the data options, and its seeds from --seeds"
                )
        stems = [get_config_stem(name) for name in self.config_names]
        for stem in stems:
            if stems.count(stem) > 1:
                raise UserError(f"two configs are named {stem}; rename one")


def get_config_stem(config_name: str) -> str:
    return Path(config_name).name.removesuffix(".py")
