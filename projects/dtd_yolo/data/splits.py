"""Generation of the splits that a data set does not define, and detection of leakage."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from dtd_yolo.data.structures import SPLITS, Sample, has_boxes
from dtd_yolo.data.validation_log import ValidationLog

HOLDOUT_FRACTION = 0.1
# The fraction of frames in `train`, for each of the paper's random splits.
PAPER_TRAIN_FRACTIONS = {"paper-70-30": 0.7, "paper-75-25": 0.75}
SPLIT_MODES = ("given", "scenes", *PAPER_TRAIN_FRACTIONS)

Splits = dict[str, list[Sample]]
SortKey = Callable[[Sample], bytes]


def assign_splits(
    given_splits: Mapping[Sample, str | None], root: str, mode: str, seed: int, log: ValidationLog
) -> Splits:
    """Split the samples of `root`. `given_splits` maps each to the split that its files specify."""
    sort_key = partial(_compute_split_hash, root=root, seed=seed)
    if mode == "given":
        splits = _group_by_given_split(given_splits, log)
        has_given_splits = any(given_splits.values())
    else:
        splits = {"train": list({sample.path: sample for sample in given_splits}.values())}
        has_given_splits = False

    if mode in PAPER_TRAIN_FRACTIONS:
        splits = _create_paper_splits(splits["train"], PAPER_TRAIN_FRACTIONS[mode], sort_key)
    elif splits.get("train"):
        holdout_size = round(len(splits["train"]) * HOLDOUT_FRACTION)
        if not has_given_splits:
            _create_holdout_split(splits, "test", holdout_size, sort_key, log)
        if "val" not in splits:
            _create_holdout_split(splits, "val", holdout_size, sort_key, log)
    return {name: splits[name] for name in SPLITS if splits.get(name)}


def find_leaks(splits: Splits) -> dict[str, list[tuple[Sample, Sample]]]:
    """Pair each sample whose scene is in an earlier split with a sample of it from that split."""
    leaks = {}
    earlier_by_scene: dict[int, Sample] = {}
    for name, samples in splits.items():
        pairs = [
            (sample, earlier_by_scene[sample.scene])
            for sample in samples
            if sample.scene in earlier_by_scene
        ]
        if pairs:
            leaks[name] = pairs
        earlier_by_scene = {sample.scene: sample for sample in samples} | earlier_by_scene
    return leaks


def _compute_split_hash(sample: Sample, root: str, seed: int) -> bytes:
    """Hash the relative name, so that adding images does not reorder the existing ones."""
    name = sample.name.removeprefix(root).replace("\\", "/")
    return hashlib.sha256(ascii((seed, name)).encode()).digest()


def _group_by_given_split(given_splits: Mapping[Sample, str | None], log: ValidationLog) -> Splits:
    """Group the samples. Those without a split are dropped if `train` is given, or else form it."""
    splits: Splits = {}
    unassigned_samples = []
    for sample, split in given_splits.items():
        if split is None:
            unassigned_samples.append(sample)
        else:
            splits.setdefault(split, []).append(sample)
    if "train" not in splits:
        return splits | {"train": unassigned_samples}
    assigned_paths = {sample.path for samples in splits.values() for sample in samples}
    for sample in unassigned_samples:
        if sample.path not in assigned_paths:
            log.add("image in none of the given splits, left out", sample.name)
    return splits


def _create_paper_splits(samples: list[Sample], train_fraction: float, sort_key: SortKey) -> Splits:
    train_size = round(len(samples) * train_fraction)
    selected_samples = set(sorted(samples, key=sort_key)[:train_size])
    train_samples = [sample for sample in samples if sample in selected_samples]
    return {
        "train": train_samples,
        # The paper has no `val` split, and `test` must not select the checkpoint.
        "val": train_samples[:: round(1 / HOLDOUT_FRACTION)],
        "test": [sample for sample in samples if sample not in selected_samples],
    }


def _create_holdout_split(
    splits: Splits, name: str, target_size: int, sort_key: SortKey, log: ValidationLog
) -> None:
    """Move about `target_size` samples from `train` to `name`, keeping boxes in both splits."""
    samples_by_scene = defaultdict(list)
    for sample in splits["train"]:
        samples_by_scene[sample.scene].append(sample)
    scenes = sorted(samples_by_scene.values(), key=lambda scene: sort_key(scene[0]))
    scenes_with_boxes = list(filter(has_boxes, scenes))
    min_scene_count = 3 if name == "test" else 2
    if len(scenes_with_boxes) >= min_scene_count:
        holdout = _select_holdout_scenes(scenes, scenes_with_boxes, target_size)
        log.add(f"no {name} split given, so one was drawn by scene", f"{len(holdout)} images")
    elif scenes_with_boxes and name == "val":
        # Dividing a scene leaks it into `val`, but there is no generated `test` to overestimate.
        holdout = _select_scene_end(scenes_with_boxes[0])
        if holdout:
            log.add("only one scene has boxes, so val is the end of it", f"{len(holdout)} images")
    else:
        return
    splits[name] = [sample for sample in splits["train"] if sample in holdout]
    splits["train"] = [sample for sample in splits["train"] if sample not in holdout]


def _select_holdout_scenes(
    scenes: list[list[Sample]], scenes_with_boxes: list[list[Sample]], target_size: int
) -> set[Sample]:
    """Select one scene with boxes, then whole scenes while they fit in `target_size`."""
    small_scenes = [scene for scene in scenes_with_boxes if len(scene) <= 2 * target_size]
    first_scene = small_scenes[0] if small_scenes else min(scenes_with_boxes, key=len)
    # Up to two scenes with boxes stay in `train`, one of them for a later `val` split.
    reserved_scenes = [scene for scene in scenes_with_boxes if scene is not first_scene][-2:]
    holdout = set(first_scene)
    for scene in scenes:
        if len(holdout) + len(scene) <= target_size and scene not in reserved_scenes:
            holdout.update(scene)
    return holdout


def _select_scene_end(scene: list[Sample]) -> set[Sample]:
    """Select the last samples with boxes, but never the first one."""
    samples_with_boxes = [sample for sample in scene if len(sample.boxes)]
    holdout_size = max(1, round(len(samples_with_boxes) * HOLDOUT_FRACTION))
    start = max(1, len(samples_with_boxes) - holdout_size)
    return set(samples_with_boxes[start:])
