"""An MMDetection dataset of whole frames, over any directory that `load_data` can read."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset

from dtd_yolo.data.structures import normalize_class_name
from dtd_yolo.datasets.data_info import GROUND_TRUTH_KEYS, sample_to_data_info
from dtd_yolo.datasets.dataset_cache import DataRoot, load_cached_dataset
from dtd_yolo.datasets.image_conversion import get_loadable_path
from dtd_yolo.utils.errors import UserError

FILTER_KEYS = ("filter_empty_gt", "min_size")
Pipeline = Sequence[dict | Callable]


@DATASETS.register_module()
class FrameDataset(BaseDataset):
    """Whole frames of one split, for any MMDetection pipeline.

    In test mode, each data sample's metainfo gets `GROUND_TRUTH_KEYS` in the original image's
    coordinates, whatever the pipeline packs. Arguments not listed here are `BaseDataset`'s.

    Args:
        split: "train", "val", "test" or "all".
        data_root: one directory or several.
        data_options: the fields of `DataOptions`.
        max_frames: the maximum number of frames, which are taken at a regular interval.
        exclude_paths: images to omit before `max_frames` is applied, as `str(Sample.path)`.
        metainfo: its `classes` select and order the data's classes by name.
        filter_cfg: `filter_empty_gt` and `min_size`, as in `CocoDataset`. By default, frames
            without objects are kept.
    """

    def __init__(
        self,
        split: str,
        data_root: DataRoot = None,
        data_options: Mapping[str, Any] | None = None,
        pipeline: Pipeline = (),
        max_frames: int | None = None,
        exclude_paths: Collection[str] | None = None,
        metainfo: Mapping[str, Any] | None = None,
        filter_cfg: dict[str, Any] | None = None,
        indices: int | Sequence[int] | None = None,
        serialize_data: bool = False,
        test_mode: bool = False,
        lazy_init: bool = False,
        max_refetch: int = 1000,
    ) -> None:
        if unknown_keys := set(filter_cfg or ()) - set(FILTER_KEYS):
            raise UserError(
                f"filter_cfg has no key {min(unknown_keys)!r}; expected {' or '.join(FILTER_KEYS)}"
            )
        if max_frames is not None and max_frames < 1:
            raise UserError(f"max_frames must be None or at least 1, not {max_frames}")
        self.split = split
        self.data_directories = data_root  # `BaseDataset.data_root` is a single path prefix.
        self.data_options = data_options
        self.max_frames = max_frames
        self.exclude_paths = frozenset(exclude_paths or ())
        super().__init__(
            metainfo=metainfo,
            filter_cfg=filter_cfg,
            indices=indices,
            serialize_data=serialize_data,
            pipeline=list(pipeline),
            test_mode=test_mode,
            lazy_init=lazy_init,
            max_refetch=max_refetch,
        )

    def load_data_list(self) -> list[dict[str, Any]]:
        data = load_cached_dataset(self.data_directories, self.data_options)
        classes = self._metainfo["classes"] = tuple(self._metainfo.get("classes") or data.classes)
        label_mapping = _map_labels(data.classes, classes)
        indexed_samples = [
            (image_id, sample)
            for image_id, sample in enumerate(data.get_split(self.split))
            if str(sample.path) not in self.exclude_paths
        ]
        if not indexed_samples:
            raise UserError(f"exclude_paths has every image of the {self.split!r} split")
        interval = math.ceil(len(indexed_samples) / self.max_frames) if self.max_frames else 1
        data_list = []
        for image_id, sample in indexed_samples[::interval]:
            data_info = sample_to_data_info(sample)
            data_info["img_id"] = image_id
            data_info["instances"] = [
                instance | {"bbox_label": label_mapping[instance["bbox_label"]]}
                for instance in data_info["instances"]
                if instance["bbox_label"] in label_mapping
            ]
            data_list.append(data_info)
        return data_list

    def filter_data(self) -> list[dict[str, Any]]:
        if self.test_mode or not self.filter_cfg:
            return self.data_list
        filter_empty_gt = self.filter_cfg.get("filter_empty_gt", False)
        min_size = self.filter_cfg.get("min_size", 0)
        return [
            data_info
            for data_info in self.data_list
            if (data_info["instances"] or not filter_empty_gt)
            and min(data_info["width"], data_info["height"]) >= min_size
        ]

    def get_cat_ids(self, idx: int) -> list[int]:
        return [instance["bbox_label"] for instance in super().get_data_info(idx)["instances"]]

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return the annotations, with an `img_path` that MMDetection decodes correctly."""
        data_info = super().get_data_info(idx)
        try:
            data_info["img_path"] = str(get_loadable_path(Path(data_info["img_path"])))
        except OSError as error:
            raise UserError(f"{error.filename}: {error.strerror}") from None
        return data_info

    def prepare_data(self, idx: int) -> Any:
        data_info = self.get_data_info(idx)
        if not self.test_mode:
            if data_info.get("loose"):
                raise UserError(
                    f"{data_info['img_path']} has loose boxes, which FrameDataset cannot train on;"
                    " use the crop recipe"
                )
            return self.pipeline(data_info)
        ground_truth = {key: data_info[key] for key in GROUND_TRUTH_KEYS if key in data_info}
        results = self.pipeline(data_info)
        packed = (results or {}).get("data_samples", [])
        # Test-time augmentation packs one data sample for each view.
        for data_sample in packed if isinstance(packed, list) else [packed]:
            data_sample.set_metainfo(ground_truth)
        return results


def _map_labels(data_classes: Sequence[str], classes: Sequence[str]) -> dict[int, int]:
    """Map each label of the data to the index of its name in `classes`, if it is there."""
    labels_by_name = {normalize_class_name(name): label for label, name in enumerate(classes)}
    label_mapping = {
        data_label: labels_by_name[name]
        for data_label, name in enumerate(map(normalize_class_name, data_classes))
        if name in labels_by_name
    }
    if data_classes and not label_mapping:
        raise UserError(
            f"metainfo.classes is {tuple(classes)}, but the data has {tuple(data_classes)};"
            " match them with data_options.rename"
        )
    return label_mapping
