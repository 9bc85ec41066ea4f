"""The batch sampler that selects the frame, position and scale of each training crop."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from mmdet.registry import DATA_SAMPLERS

from dtd_yolo.datasets.frame_cache import FrameCache
from dtd_yolo.datasets.structures import CropRequest, HardNegatives, PasteRequest
from dtd_yolo.structures.bbox import get_box_sizes
from dtd_yolo.utils.errors import UserError

# A batch of large objects has fewer crops, this many times as wide, so that it costs the same.
CROP_FACTORS = np.array([1, 2, 4])
# The maximum ratio of an object's longer side to the crop size.
MAX_FILL_RATIO = 0.85
RESIZE_SCALE_RANGE = (0.2, 4.0)
LOOSE_SCALE_RANGE = (0.3, 0.8)
PASTE_SCALE_RANGE = (0.6, 1.25)
MAX_SEED = 2**63
# The number of paste candidates for a crop that is sampled outside a batch.
FRAME_PASTE_CANDIDATES = 8


class _Objects(NamedTuple):
    """N sampled objects: (N,) indices, (N, 4) boxes, (N, 2) scales and (N,) `CROP_FACTORS`."""

    frame_indices: np.ndarray
    box_indices: np.ndarray
    boxes: np.ndarray
    scales: np.ndarray
    crop_factors: np.ndarray


@DATA_SAMPLERS.register_module()
class CropBatchSampler:
    """Yield batches of `CropRequest`s: on objects, on hard negatives and at random positions.

    An epoch has a fixed length and depends only on the seed, the rank and the epoch number, so a
    resumed run replays nothing. Every data directory is sampled equally often.

    Args:
        sampler: MMEngine's `DefaultSampler`, which gives the dataset, seed, rank and epoch.
        steps: iterations per epoch.
        object_share: the fraction of crops on a labeled object.
        false_alarm_share: the fraction of crops on a hard negative.
        zoom: the range of scale factors.
        stretch: the range of ratios of horizontal to vertical scale.
        resize_share: the probability that an object is instead scaled to a size in `resize_to`.
        pastes: the mean number of candidates per crop for `RandomCopyPaste`.
        preload: decode an epoch's frames before its workers fork, so that they share one copy.
            The runner replaces None with true if there are workers.

    Attributes:
        hard_negatives: updated by `HardNegativeMiningHook`.
    """

    def __init__(
        self,
        sampler: Any,
        batch_size: int,
        steps: int = 250,
        crop_size: int = 128,
        object_share: float = 0.55,
        false_alarm_share: float = 0.25,
        zoom: tuple[float, float] = (0.6, 1.5),
        stretch: tuple[float, float] = (0.75, 1.33),
        resize_share: float = 0.0,
        resize_to: tuple[float, float] = (6, 360),
        pastes: float = 0.0,
        preload: bool | None = None,
    ) -> None:
        if not hasattr(sampler.dataset, "frame_cache"):
            raise UserError(
                f"CropBatchSampler needs a CropDataset, not a {type(sampler.dataset).__name__};"
                " set train_dataloader.batch_sampler=None, or list several directories in data_root"
            )
        self.sampler = sampler
        self.frame_cache: FrameCache = sampler.dataset.frame_cache
        self.batch_size = batch_size
        self.iters_per_epoch = steps
        self.crop_size = crop_size
        self.positive_ratio = object_share
        self.hard_negative_ratio = false_alarm_share
        self.scale_range = zoom
        self.aspect_ratio_range = stretch
        self.resize_prob = resize_share
        self.size_range = resize_to
        self.pastes_per_crop = pastes
        self.preload = preload
        self.hard_negatives = HardNegatives()
        self._sources = np.array([sample.dataset_index for sample in self.frame_cache.samples])
        self._is_loose = np.array([sample.loose for sample in self.frame_cache.samples])
        self._has_boxes = np.array([len(sample.boxes) > 0 for sample in self.frame_cache.samples])

    def __len__(self) -> int:
        return self.iters_per_epoch

    def __iter__(self) -> Iterator[list[CropRequest]]:
        working_set = self.select_working_set(self.sampler.epoch)
        if self.preload:
            self.frame_cache.preload(working_set.tolist())
        return self._generate_batches(working_set)

    def select_working_set(self, epoch: int) -> np.ndarray:
        partition_index = epoch * self.sampler.world_size + self.sampler.rank
        return self.frame_cache.select_working_set(partition_index, self.sampler.seed)

    def sample_balanced_indices(
        self,
        frame_indices: np.ndarray,
        count: int,
        rng: np.random.Generator,
        labels: np.ndarray | int = 0,
    ) -> np.ndarray:
        """Sample indices into `frame_indices`, equally per directory and favoring rare labels."""
        sources = self._sources[frame_indices]
        strata = sources + labels * (sources.max() + 1)
        weights = np.bincount(strata)[strata] ** -0.5
        weights /= np.bincount(sources, weights)[sources]
        return rng.choice(len(frame_indices), count, p=weights / weights.sum())

    def sample_frame_request(self, frame_index: int, rng: np.random.Generator) -> CropRequest:
        """Sample one crop of the given frame, outside any batch."""
        focus_box = None
        scale = self._sample_scales(1, rng)[0]
        crop_factor = 1
        if self._has_boxes[frame_index] and rng.random() < self.positive_ratio:
            objects = self._sample_objects(np.array([frame_index]), 1, rng)
            focus_box = objects.boxes[0]
            scale = objects.scales[0]
            crop_factor = int(objects.crop_factors[0])
        paste_candidates = []
        if self._has_boxes.any():
            paste_frames = rng.choice(np.flatnonzero(self._has_boxes), FRAME_PASTE_CANDIDATES)
            paste_objects = self._sample_objects(paste_frames, len(paste_frames), rng)
            paste_candidates = self._sample_paste_candidates(paste_objects, rng)
        return self._build_request(
            frame_index, focus_box, scale, crop_factor, paste_candidates, rng
        )

    def _sample_scales(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample (count, 2) horizontal and vertical scales."""
        scales = _sample_log_uniform(self.scale_range, count, rng)
        aspect_ratios = _sample_log_uniform(self.aspect_ratio_range, count, rng)
        return scales[:, None] * aspect_ratios[:, None] ** [0.5, -0.5]

    def _sample_object_scales(
        self, box_sizes: np.ndarray, is_loose: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        count = len(box_sizes)
        scales = self._sample_scales(count, rng)
        is_resized = rng.random(count) < self.resize_prob
        tight_scales = _sample_log_uniform(self.size_range, count, rng) / np.sqrt(box_sizes.prod(1))
        # The size of the object in a loose box is unknown, so it has no target size.
        loose_scales = _sample_log_uniform(LOOSE_SCALE_RANGE, count, rng)
        target_scales = np.where(is_loose, loose_scales, tight_scales).clip(*RESIZE_SCALE_RANGE)
        scales[is_resized] *= (target_scales / np.sqrt(scales.prod(1)))[is_resized, None]
        max_side = MAX_FILL_RATIO * self.crop_size * CROP_FACTORS[-1] - 1
        return scales * np.minimum(1, max_side / (box_sizes * scales).max(1, keepdims=True))

    def _sample_objects(self, frames: np.ndarray, count: int, rng: np.random.Generator) -> _Objects:
        boxes_per_frame = [self.frame_cache.get_boxes(index) for index in frames]
        frame_indices = np.repeat(frames, [len(boxes) for boxes in boxes_per_frame])
        if not len(frame_indices):
            raise UserError("CropBatchSampler needs a dataset with at least one labeled box")
        box_indices = np.concatenate([np.arange(len(boxes)) for boxes in boxes_per_frame])
        labels = np.concatenate([self.frame_cache.samples[index].class_ids for index in frames])

        selected = self.sample_balanced_indices(frame_indices, count, rng, labels)
        boxes = np.concatenate(boxes_per_frame)[selected]
        box_sizes = get_box_sizes(boxes)
        scales = self._sample_object_scales(box_sizes, self._is_loose[frame_indices[selected]], rng)
        min_factors = (box_sizes * scales).max(1) / (MAX_FILL_RATIO * self.crop_size)
        crop_factors = CROP_FACTORS[CROP_FACTORS.searchsorted(min_factors)]
        return _Objects(frame_indices[selected], box_indices[selected], boxes, scales, crop_factors)

    def _sample_paste_candidates(
        self, objects: _Objects, rng: np.random.Generator
    ) -> list[PasteRequest]:
        count = len(objects.boxes)
        scales = self._sample_scales(count, rng)
        scales *= _sample_log_uniform(PASTE_SCALE_RANGE, count, rng)[:, None]
        columns = objects.frame_indices.tolist(), objects.box_indices.tolist(), scales.tolist()
        return [
            PasteRequest(frame_index, box_index, tuple(scale))
            for frame_index, box_index, scale in zip(*columns, strict=True)
        ]

    def _sample_hard_negatives(
        self, frames: np.ndarray, count: int, rng: np.random.Generator
    ) -> HardNegatives:
        negatives = self.hard_negatives[np.isin(self.hard_negatives.frame_indices, frames)]
        if not negatives:
            return negatives
        probabilities = negatives.scores / negatives.scores.sum()
        return negatives[rng.choice(len(negatives), count, p=probabilities)]

    def _build_request(
        self,
        frame_index: int,
        focus_box: np.ndarray | None,
        scale: np.ndarray,
        crop_factor: int,
        paste_candidates: list[PasteRequest],
        rng: np.random.Generator,
    ) -> CropRequest:
        paste_count = int(self.pastes_per_crop * crop_factor + rng.random())
        return CropRequest(
            frame_index=int(frame_index),
            focus_box=None if focus_box is None else tuple(focus_box.tolist()),
            scale=tuple(scale.tolist()),
            crop_size=self.crop_size * crop_factor,
            seed=int(rng.integers(MAX_SEED)),
            pastes=tuple(
                paste_candidates[rng.integers(len(paste_candidates))]
                for _ in range(paste_count if paste_candidates else 0)
            ),
        )

    def _generate_batches(self, working_set: np.ndarray) -> Iterator[list[CropRequest]]:
        rng = np.random.default_rng([self.sampler.seed, self.sampler.epoch, self.sampler.rank])
        crop_count = self.iters_per_epoch * self.batch_size
        objects = self._sample_objects(working_set, crop_count, rng)
        objects_by_factor = {
            factor: np.flatnonzero(objects.crop_factors == factor) for factor in CROP_FACTORS
        }
        paste_candidates = self._sample_paste_candidates(objects, rng)
        negatives = self._sample_hard_negatives(working_set, crop_count, rng)
        random_frames = working_set[self.sample_balanced_indices(working_set, crop_count, rng)]
        scales = self._sample_scales(crop_count, rng)

        for iteration, factor in enumerate(objects.crop_factors[: self.iters_per_epoch].tolist()):
            batch_size = max(2, self.batch_size // factor**2)
            # Systematic sampling gives every batch the configured ratios.
            quantiles = (np.arange(batch_size) + rng.random()) / batch_size
            batch = []
            for position, quantile in enumerate(quantiles.tolist(), iteration * self.batch_size):
                index = position % crop_count
                scale = scales[index]
                if quantile < self.positive_ratio:
                    candidates = objects_by_factor[factor]
                    object_index = candidates[rng.integers(len(candidates))]
                    frame_index = objects.frame_indices[object_index]
                    focus_box = objects.boxes[object_index]
                    scale = objects.scales[object_index]
                elif quantile < self.positive_ratio + self.hard_negative_ratio and negatives:
                    frame_index = negatives.frame_indices[index]
                    focus_box = negatives.boxes[index]
                else:
                    frame_index = random_frames[index]
                    focus_box = None
                batch.append(
                    self._build_request(
                        frame_index, focus_box, scale, factor, paste_candidates, rng
                    )
                )
            yield batch


def _sample_log_uniform(
    bounds: tuple[float, float], count: int, rng: np.random.Generator
) -> np.ndarray:
    return np.exp(rng.uniform(np.log(bounds[0]), np.log(bounds[1]), count))
