"""The dataset of the crop recipe."""

import copy
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from mmcv.transforms import LoadAnnotations, LoadImageFromFile
from mmdet.datasets.transforms import PackDetInputs
from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset, DefaultSampler

from dtd_yolo.datasets.data_info import data_info_to_sample
from dtd_yolo.datasets.dataset_cache import DataRoot
from dtd_yolo.datasets.frame_cache import FrameCache
from dtd_yolo.datasets.frame_dataset import FrameDataset, Pipeline
from dtd_yolo.datasets.samplers.crop_sampler import MAX_SEED, CropBatchSampler
from dtd_yolo.datasets.structures import CropRequest
from dtd_yolo.datasets.transforms.loading import LoadCrop
from dtd_yolo.utils.errors import UserError

# For each former argument: its transform, and its key in the default recipe's pipeline.
MOVED_KEYS = {
    "clouds": ("RandomCloud", "1.prob"),
    "repaint": ("RandomCopyPaste", "2.brightness_prob"),
    "captions": ("RandomTextOverlay", "4.prob"),
    "colour": ("ColorJitter", "5.strength"),
}
# The default recipe's `batch_sampler.pastes`, for integer indices.
DEFAULT_PASTES_PER_CROP = 1.5


def check_moved_keys(dataset_cfg: Mapping[str, Any]) -> None:
    """Raise a `UserError` with the replacement of a key that is now a transform's argument."""
    for key, (transform_name, pipeline_key) in MOVED_KEYS.items():
        if key in dataset_cfg:
            raise UserError(
                f"dataset.{key} is now an argument of {transform_name}; in the default recipe, set"
                f" train_dataloader.dataset.pipeline.{pipeline_key}={dataset_cfg[key]}"
                " (docs/augmentation.md)"
            )


@DATASETS.register_module()
class CropDataset(FrameDataset):
    """Small crops at the network's input scale, indexed by `CropBatchSampler`'s requests.

    An integer index gives a random crop of that frame, with the default recipe's sampling.
    Arguments not listed here are `FrameDataset`'s.

    Args:
        input_size: the (width, height) that frames are scaled to fit before cropping. The runner
            replaces None with the model's.
        pipeline: starts with `LoadCrop`. Its input has `crop_request`, `frame_cache` and `rng`.
        cache_gb: the maximum memory for decoded frames, in each process.
    """

    def __init__(
        self,
        split: str,
        data_root: DataRoot = None,
        data_options: Mapping[str, Any] | None = None,
        input_size: tuple[int, int] | None = None,
        pipeline: Pipeline = (),
        cache_gb: float = 2.0,
        **kwargs: Any,
    ) -> None:
        check_moved_keys(kwargs)
        self.input_size = input_size
        self.max_cache_bytes = int(cache_gb * 2**30)
        super().__init__(split, data_root, data_options, pipeline, **kwargs)
        transforms = self.pipeline.transforms
        file_loaders = LoadImageFromFile, LoadAnnotations
        if (
            not transforms
            or not isinstance(transforms[0], LoadCrop)
            or any(isinstance(transform, file_loaders) for transform in transforms)
        ):
            raise UserError(
                "CropDataset's pipeline must start with LoadCrop, which replaces LoadImageFromFile"
                f" and LoadAnnotations; it is {[type(step).__name__ for step in transforms]}"
            )
        self._uses_global_rng = any(getattr(step, "uses_global_rng", True) for step in transforms)
        self._has_mmdet_packer = isinstance(transforms[-1], PackDetInputs)

    @cached_property
    def frame_cache(self) -> FrameCache:
        self.full_init()
        if not len(self):
            raise UserError(f"no image of the {self.split!r} split passes filter_cfg and indices")
        # The cache decodes the original files, so it needs no converted copies.
        samples = [
            data_info_to_sample(BaseDataset.get_data_info(self, index))
            if self.serialize_data
            else data_info_to_sample(self.data_list[index])
            for index in range(len(self))
        ]
        if self._has_mmdet_packer and any(sample.loose for sample in samples):
            raise UserError(
                "the data has loose boxes, which PackDetInputs would drop;"
                " end the pipeline with PackCropInputs"
            )
        return FrameCache(samples, self.input_size, self.max_cache_bytes)

    @cached_property
    def _default_sampler(self) -> CropBatchSampler:
        sampler = DefaultSampler(self, seed=0)
        return CropBatchSampler(sampler, batch_size=1, pastes=DEFAULT_PASTES_PER_CROP)

    def get_subset_(self, indices: Sequence[int] | int) -> None:
        super().get_subset_(indices)
        for name in ("frame_cache", "_default_sampler"):
            self.__dict__.pop(name, None)

    def get_subset(self, indices: Sequence[int] | int) -> "CropDataset":
        subset = copy.copy(self)
        subset.get_subset_(indices)
        return subset

    def __getitem__(self, idx: CropRequest | int) -> dict[str, Any]:
        if isinstance(idx, CropRequest):
            request = idx
        else:
            frame_index = range(len(self))[idx]
            rng = np.random.default_rng(np.random.randint(MAX_SEED, dtype=np.uint64))
            request = self._default_sampler.sample_frame_request(frame_index, rng)
        for _ in range(self.max_refetch + 1):
            if (results := self.prepare_data(request)) is not None:
                return results
            request = self._sample_replacement(request)
        raise UserError(
            f"CropDataset's pipeline returned None for {self.max_refetch + 1} consecutive crops"
            f" (max_refetch={self.max_refetch}); check its filtering transforms"
        )

    def prepare_data(self, idx: CropRequest) -> dict[str, Any] | None:  # type: ignore[override]
        results = {
            "crop_request": idx,
            "frame_cache": self.frame_cache,
            "rng": np.random.default_rng(idx.seed),
        }
        with _seed_global_generators(idx.seed) if self._uses_global_rng else nullcontext():
            packed = self.pipeline(results)
        if self._has_mmdet_packer and packed is not None:
            packed["data_samples"].set_metainfo({"is_resized": True})
        return packed

    def _sample_replacement(self, request: CropRequest) -> CropRequest:
        """Derive a request of the same size on another frame, and on an object if it has one."""
        rng = np.random.default_rng([request.seed, 1])
        frame_index = int(rng.integers(len(self)))
        boxes = self.frame_cache.get_boxes(frame_index)
        focus_box = tuple(rng.choice(boxes).tolist()) if len(boxes) else None
        seed = int(rng.integers(MAX_SEED))
        return replace(request, frame_index=frame_index, focus_box=focus_box, seed=seed)


@contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    """Seed the generators that MMDetection's transforms use, and restore them afterwards."""
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
