"""Reading the data that a config's datasets name."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mmdet.registry import DATASETS
from mmengine.config import Config
from mmengine.dist import barrier, is_main_process
from mmengine.registry import DefaultScope

from dtd_yolo.checkpoint.data_record import DataRecord
from dtd_yolo.config.sections import builds_subclass, find_datasets
from dtd_yolo.data.loading import require_boxes
from dtd_yolo.data.structures import AnnotatedDataset, Sample
from dtd_yolo.data.summary import print_summary
from dtd_yolo.datasets import FrameDataset
from dtd_yolo.datasets.data_info import data_info_to_sample
from dtd_yolo.datasets.dataset_cache import clear_dataset_cache, load_cached_dataset
from dtd_yolo.utils.errors import UserError


@contextmanager
def main_process_first() -> Iterator[None]:
    """Let the main process fill the caches on disk before the other ranks read them."""
    if not is_main_process():
        barrier()
    yield
    if is_main_process():
        barrier()


def _read_mmdet_dataset(section: dict) -> AnnotatedDataset:
    try:
        with DefaultScope.overwrite_default_scope("mmdet"):
            dataset = DATASETS.build({**section, "pipeline": []})
    except FileNotFoundError as error:
        raise UserError(
            f"the config's {section['type']} cannot read {error.filename};"
            " correct its path, or give --data DIR to replace the config's datasets"
        ) from None
    samples = [data_info_to_sample(dataset.get_data_info(index)) for index in range(len(dataset))]
    return AnnotatedDataset(tuple(dataset.metainfo["classes"]), {"train": samples})


def _select_classes(data: AnnotatedDataset, section: dict) -> AnnotatedDataset:
    """Apply the `metainfo.classes` of a `FrameDataset`, which selects and reorders classes."""
    keys = ("split", "data_root", "data_options", "metainfo")
    dataset = FrameDataset(**{key: section[key] for key in keys if key in section})
    splits = data.splits | {"train": list(map(data_info_to_sample, dataset.data_list))}
    return replace(data, classes=tuple(dataset.metainfo["classes"]), splits=splits)


def check_has_boxes(samples: list[Sample], split: str) -> None:
    if samples and not any(len(sample.boxes) for sample in samples):
        raise UserError(
            f"the {split} split has {len(samples)} images, such as {samples[0].name}, and no"
            " boxes; `dtd data check` shows what was found"
        )


class DataReader:
    """Reads each distinct `data_root` and `data_options` once, and prints its summary."""

    def __init__(self) -> None:
        clear_dataset_cache()  # The files may have changed since an earlier run in this process.
        self._cache: dict[str, AnnotatedDataset] = {}

    @property
    def directories(self) -> list[str]:
        return [directory for data in self._cache.values() for directory in data.formats]

    def read(self, section: dict) -> AnnotatedDataset:
        """Return all splits of the directories of a `FrameDataset` section."""
        roots = section.get("data_root")
        options = section.get("data_options")
        key = json.dumps([roots, options], sort_keys=True, default=str)
        if key not in self._cache:
            with main_process_first():
                self._cache[key] = load_cached_dataset(roots, options)
            if is_main_process():
                print_summary(self._cache[key])
        return self._cache[key]

    def read_training_data(self, cfg: Config) -> tuple[AnnotatedDataset, DataRecord | None]:
        """Return the data whose `train` split is what `train_dataloader` reads, and its record.

        There is no record if any training dataset is not a `FrameDataset`.
        """
        parts = []
        record: DataRecord | None = DataRecord()
        for section in find_datasets(cfg, "train"):
            if builds_subclass(section, DATASETS, FrameDataset):
                data = self.read(section)
                require_boxes(data)
                data = replace(
                    data, splits=data.splits | {"train": data.get_split(section["split"])}
                )
                record = record and record | DataRecord.from_data(data)
                if (section.get("metainfo") or {}).get("classes"):
                    data = _select_classes(data, section)
            else:
                data = _read_mmdet_dataset(section)
                record = None
            parts.append(data)
        if not parts:
            raise UserError("train_dataloader.dataset names no registered dataset")
        if len(class_lists := {part.classes for part in parts}) > 1:
            raise UserError(f"the training datasets have different classes: {sorted(class_lists)}")
        samples = [sample for part in parts for sample in part.get_split("train")]
        check_has_boxes(samples, "train")
        return replace(parts[0], splits=parts[0].splits | {"train": samples}), record
