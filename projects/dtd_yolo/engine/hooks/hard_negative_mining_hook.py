"""Collecting the model's false positives on training frames, for the sampler to train on."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from mmdet.registry import HOOKS
from mmdet.structures import DetDataSample
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from dtd_yolo.datasets.frame_cache import FrameCache
from dtd_yolo.datasets.samplers.crop_sampler import CropBatchSampler
from dtd_yolo.datasets.structures import HardNegatives
from dtd_yolo.structures.bbox import compute_intersection_areas
from dtd_yolo.utils.errors import UserError

CHECKPOINT_KEY = "hard_negatives"
# A GPU batches frames of one size. A CPU is fastest with one frame at a time.
GPU_BATCH_PIXELS = 8_000_000


@HOOKS.register_module()
class HardNegativeMiningHook(Hook):
    """Run the model on whole training frames between epochs, and update the batch sampler.

    Args:
        interval: epochs between mining rounds.
        megapixels: the frame area that all ranks together search in a round.
        min_score: the minimum score of a hard negative.
        max_per_frame: the maximum number of hard negatives from one frame.
        score_decay: each round, the factor on the scores of frames that were not searched again.
    """

    # After the checkpoint is written, or a resumed run would mine this round twice.
    priority = "LOWEST"

    def __init__(
        self,
        interval: int = 3,
        megapixels: float = 150,
        min_score: float = 0.05,
        max_per_frame: int = 4,
        score_decay: float = 0.7,
    ) -> None:
        self.interval = interval
        self.megapixels = megapixels
        self.min_score = min_score
        self.max_per_frame = max_per_frame
        self.score_decay = score_decay
        self._loaded_negatives = HardNegatives()

    def before_train(self, runner: Runner) -> None:
        sampler = runner.train_dataloader.batch_sampler
        if not isinstance(sampler, CropBatchSampler):
            raise UserError(
                f"HardNegativeMiningHook needs a CropBatchSampler, not a {type(sampler).__name__};"
                " set default_hooks.mining=None"
            )
        if runner.iter:  # A run that only loads weights may have other frames.
            sampler.hard_negatives = self._loaded_negatives

    def before_train_epoch(self, runner: Runner) -> None:
        if not runner.epoch or runner.epoch % self.interval:
            return
        sampler = runner.train_dataloader.batch_sampler
        retained_class_ids = runner.message_hub.get_info("retained_class_ids", [])
        runner.model.eval()
        local_negatives = {}
        frame_indices = self._select_frames(runner)
        for index, predictions in _predict_frames(runner.model, sampler.frame_cache, frame_indices):
            # The data does not label a retained class, so such a detection may be correct.
            predictions = predictions[
                np.flatnonzero(~np.isin(predictions.labels, retained_class_ids))
            ]
            local_negatives[index] = self.select_false_positives(
                predictions, sampler.frame_cache, index
            )
        negatives_by_frame = {}
        for rank_negatives in all_gather_object(local_negatives):
            negatives_by_frame.update(rank_negatives)
        sampler.hard_negatives = self.merge_negatives(sampler.hard_negatives, negatives_by_frame)
        runner.message_hub.update_scalar("train/hard_negatives", len(sampler.hard_negatives))

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if "optimizer" in checkpoint:  # Only a checkpoint to resume from needs them.
            arrays = asdict(runner.train_dataloader.batch_sampler.hard_negatives)
            checkpoint[CHECKPOINT_KEY] = {name: torch.from_numpy(arrays[name]) for name in arrays}

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        tensors = checkpoint.get(CHECKPOINT_KEY, {})
        self._loaded_negatives = HardNegatives(
            **{name: tensor.numpy(force=True) for name, tensor in tensors.items()}
        )

    def select_false_positives(
        self, predictions: InstanceData, frame_cache: FrameCache, frame_index: int
    ) -> HardNegatives:
        """Select the top predictions that overlap no ignored region and no box of their class."""
        boxes = predictions.bboxes
        is_same_class = predictions.labels[:, None] == frame_cache.samples[frame_index].class_ids
        gt_overlaps = compute_intersection_areas(boxes, frame_cache.get_boxes(frame_index))
        is_true_positive = (gt_overlaps * is_same_class).any(1)
        ignored_boxes = frame_cache.get_ignored_boxes(frame_index)
        is_ignored = compute_intersection_areas(boxes, ignored_boxes).any(1)
        scores = predictions.scores.astype(np.float64)
        candidates = HardNegatives(np.full(len(boxes), frame_index), boxes, scores)
        negatives = candidates[(scores >= self.min_score) & ~is_true_positive & ~is_ignored]
        return negatives[np.argsort(-negatives.scores)[: self.max_per_frame]]

    def merge_negatives(
        self, previous: HardNegatives, negatives_by_frame: dict[int, HardNegatives]
    ) -> HardNegatives:
        """Replace the entries of the searched frames, and decay the others."""
        kept = previous[~np.isin(previous.frame_indices, list(negatives_by_frame))]
        kept = replace(kept, scores=kept.scores * self.score_decay)
        kept = kept[kept.scores >= self.min_score]
        return HardNegatives.concatenate([kept, *negatives_by_frame.values()])

    def _select_frames(self, runner: Runner) -> np.ndarray:
        sampler = runner.train_dataloader.batch_sampler
        working_set = sampler.select_working_set(runner.epoch)
        rng = np.random.default_rng([runner.seed, runner.epoch, runner.rank])
        sampled = working_set[
            sampler.sample_balanced_indices(working_set, 4 * len(working_set), rng)
        ]
        frame_indices = np.array(list(dict.fromkeys(sampled)))
        frame_pixels = sampler.frame_cache.frame_bytes[frame_indices] / 3
        # If a budget shortens the epochs, the search shrinks in proportion.
        max_pixels = self.megapixels * 1e6 * runner.iter / (runner.epoch * len(sampler))
        return frame_indices[frame_pixels.cumsum() - frame_pixels < max_pixels / runner.world_size]


def _predict_frames(
    model: Any, frame_cache: FrameCache, frame_indices: np.ndarray
) -> Iterator[tuple[int, InstanceData]]:
    """Yield each frame's index with its predictions as NumPy arrays."""
    batch_pixels = 0 if next(model.parameters()).is_cpu else GPU_BATCH_PIXELS
    for shape, group in groupby(frame_indices.tolist(), lambda index: frame_cache[index].shape[:2]):
        metainfo = {"img_shape": shape, "ori_shape": shape, "scale_factor": (1, 1)}
        batch_size = max(1, batch_pixels // (shape[0] * shape[1]))
        while indices := list(islice(group, batch_size)):
            inputs = [torch.from_numpy(frame_cache[index]).permute(2, 0, 1) for index in indices]
            data_samples = [DetDataSample(metainfo=metainfo) for _ in indices]
            with torch.no_grad():
                outputs = model.test_step({"inputs": inputs, "data_samples": data_samples})
            for index, data_sample in zip(indices, outputs, strict=True):
                yield index, data_sample.pred_instances.numpy()
