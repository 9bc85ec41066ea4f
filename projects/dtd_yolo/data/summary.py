"""The text summary of a loaded data set."""

from collections.abc import Mapping
from typing import TypedDict

import numpy as np

from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.data.validation_log import ValidationLog
from dtd_yolo.utils.progress import console

MAX_EXAMPLES = 3


class SplitCounts(TypedDict):
    """The counts of one split. `boxes` is by class; `background` and `leaked` count images."""

    images: int
    background: int
    scenes: int
    boxes: dict[str, int]
    ignored: int
    leaked: int


def compute_split_counts(dataset: AnnotatedDataset) -> dict[str, SplitCounts]:
    counts_by_split: dict[str, SplitCounts] = {}
    for split, samples in dataset.splits.items():
        class_ids = np.concatenate([sample.class_ids for sample in samples])
        box_counts = np.bincount(class_ids, minlength=len(dataset.classes)).tolist()
        counts_by_split[split] = {
            "images": len(samples),
            "background": sum(not len(sample.boxes) for sample in samples),
            "scenes": len({sample.scene for sample in samples}),
            "boxes": dict(zip(dataset.classes, box_counts, strict=True)),
            "ignored": sum(len(sample.ignored_boxes) for sample in samples),
            "leaked": len(dataset.leaks.get(split, ())),
        }
    return counts_by_split


def format_leak_summary(dataset: AnnotatedDataset, split: str) -> str:
    leaked_count = len(dataset.leaks[split])
    total_count = len(dataset.splits[split])
    return (
        f"{leaked_count:,} of {total_count:,} {split} images ({leaked_count / total_count:.0%})"
        " share a video or a near-duplicate with an earlier split"
    )


def format_repair_lines(log: ValidationLog) -> list[str]:
    lines = []
    for message, locations in log.items():
        lines.append(f"  {len(locations):,} × {message}")
        lines += [f"      {location}" for location in locations[:MAX_EXAMPLES]]
    return lines


def format_summary_lines(dataset: AnnotatedDataset) -> list[str]:
    lines = [f"{root}: {format_name}" for root, format_name in dataset.formats.items()]
    for split, counts in compute_split_counts(dataset).items():
        boxes = ", ".join(f"{count:,} {name}" for name, count in counts["boxes"].items())
        line = (
            f"  {split:5} {counts['images']:,} images ({counts['background']:,} background) in"
            f" {counts['scenes']:,} scenes; boxes: {boxes or 'none'}"
        )
        if counts["ignored"]:
            line += f"; {counts['ignored']:,} ignored regions"
        lines.append(line)
    lines += format_repair_lines(dataset.validation_log)
    lines += [f"  {format_leak_summary(dataset, split)}" for split in dataset.leaks]
    return lines


def print_summary(dataset: AnnotatedDataset) -> None:
    console.print("\n".join(format_summary_lines(dataset)))


def format_no_boxes_message(
    formats: Mapping[str, str], image_count: int, log: ValidationLog
) -> str:
    """Describe which `formats` were searched for in which directories, and what was dropped."""
    search_targets = []
    for root, format_name in formats.items():
        if format_name == "background":
            search_targets.append(f"label files in {root}, which has no labels")
        else:
            search_targets.append(f"{format_name} labels in {root}")
    lines = [
        f"found {image_count} usable images and no boxes. Searched for {'; '.join(search_targets)}."
    ]
    for message, locations in log.items():
        if locations:
            lines.append(f"  {len(locations)} × {message}, such as {locations[0]}")
    return "\n".join(lines)
