"""Expanding a benchmark's options into entries, and those into training runs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mmengine.config import Config

from dtd_yolo.analysis.benchmark.options import BenchmarkOptions, get_config_stem
from dtd_yolo.analysis.benchmark.results import FailureLog
from dtd_yolo.checkpoint.work_dir import BEST_CHECKPOINT
from dtd_yolo.config.loading import check_training_sections, load_config
from dtd_yolo.config.sections import find_frame_datasets
from dtd_yolo.utils.config_tree import iter_config_dicts
from dtd_yolo.utils.errors import UserError


@dataclass(frozen=True, eq=False)
class TrainingRun:
    name: str
    cfg: Config
    work_dir: Path

    @property
    def checkpoint_path(self) -> Path:
        return self.work_dir / BEST_CHECKPOINT


@dataclass(frozen=True)
class BenchmarkEntry:
    """The source of one result row.

    Attributes:
        runs: one per seed.
        test_size: the long side that test frames are scaled to; None for the model's input size.
    """

    model_name: str
    runs: Sequence[TrainingRun]
    test_size: int | None = None

    @property
    def name(self) -> str:
        if self.test_size is None:
            return self.model_name
        return f"{self.model_name}, tested at {self.test_size}"

    @property
    def is_pretrained(self) -> bool:
        cfg = self.runs[0].cfg
        type_names = [section.get("type") for section in iter_config_dicts(cfg.model)]
        return bool(cfg.get("load_from")) or "Pretrained" in type_names


def _build_run_config(
    config_name: str, options: BenchmarkOptions, train_size: int | None, seed: int
) -> Config:
    settings = {
        "data_root": list(options.data_directories),
        "device": options.device,
        "randomness.seed": seed,
    }
    cfg = load_config(
        config_name, options.cfg_options, settings, budget=options.budget, amp=options.amp
    )
    check_training_sections(cfg)
    # With its own data options, a config could get other splits than the other configs.
    cfg.data_options = asdict(options.data_options)
    for dataset in find_frame_datasets(cfg):
        if dataset.get("data_root") or dataset.get("data_options"):
            raise UserError(
                f"its {dataset['split']} dataset sets data_root or data_options; a benchmark"
                " gives every config the data of --data"
            )
    if train_size:
        if "input_size" not in (cfg.model.get("data_preprocessor") or {}):
            raise UserError("--sizes requires model.data_preprocessor to be a FramePreprocessor")
        cfg.model.data_preprocessor.input_size = (train_size, train_size)
    return cfg


def create_entries(options: BenchmarkOptions, failure_log: FailureLog) -> list[BenchmarkEntry]:
    """Return the entries in row order. A config that cannot be loaded goes to `failure_log`."""
    entries = []
    train_sizes: list[int | None] = [*dict.fromkeys(options.train_sizes)] or [None]
    for config_name in options.config_names:
        stem = get_config_stem(config_name)
        for train_size in train_sizes:
            model_name = f"{stem}@{train_size}" if train_size else stem
            with failure_log.catch_errors(model_name):
                runs = [
                    TrainingRun(
                        name=f"{model_name}, seed {seed}" if options.num_seeds > 1 else model_name,
                        cfg=_build_run_config(config_name, options, train_size, seed),
                        work_dir=options.output_directory / model_name / f"seed-{seed}",
                    )
                    for seed in range(options.num_seeds)
                ]
                entries.append(BenchmarkEntry(model_name, runs))
    if options.extra_test_size:
        entries += [replace(entry, test_size=options.extra_test_size) for entry in entries]
    return entries
