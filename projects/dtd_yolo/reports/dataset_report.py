"""The self-contained HTML report of a data set."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dtd_yolo.data.anchors import (
    DEFAULT_ANCHORS,
    DEFAULT_NUM_ANCHORS,
    collect_box_sizes,
    compute_anchor_quality,
    fit_anchors,
)
from dtd_yolo.data.structures import AnnotatedDataset, Sample, sample_evenly
from dtd_yolo.data.summary import compute_split_counts, format_leak_summary
from dtd_yolo.media.images import fit_image, read_image
from dtd_yolo.reports.box_plots import plot_anchors, plot_size_histogram
from dtd_yolo.reports.html import encode_data_url, encode_jpeg_data_url, render_page
from dtd_yolo.structures.bbox import compute_box_areas, get_box_sizes
from dtd_yolo.visualization.annotators import GROUND_TRUTH_COLOR, render_inset

MAX_CROPS = 240
MAX_CROPS_PER_CLASS = 24
CROP_SIZE = 128
PREVIEW_SIZE = (200, 150)
MAX_LEAK_EXAMPLES = 6
MAX_LISTED_LOCATIONS = 2000


class ObjectCrop(NamedTuple):
    image_url: str
    sample_name: str
    box_width: float
    box_height: float


class SamplePreview(NamedTuple):
    image_url: str
    sample_name: str


def render_dataset_report(dataset: AnnotatedDataset) -> str:
    samples = dataset.get_split("all")
    box_sizes = collect_box_sizes(dataset.get_fitting_samples())
    anchors = fit_anchors(box_sizes, DEFAULT_NUM_ANCHORS)
    return render_page(
        "data_report.html",
        dataset=dataset,
        counts_by_split=compute_split_counts(dataset),
        size_plot_url=encode_data_url(plot_size_histogram(collect_box_sizes(samples))),
        anchor_plot_url=encode_data_url(plot_anchors(box_sizes, anchors)),
        anchors=anchors.tolist(),
        anchor_qualities={
            "Fitted": compute_anchor_quality(box_sizes, anchors),
            "YOLOv4-tiny": compute_anchor_quality(box_sizes, DEFAULT_ANCHORS),
        },
        crops_by_class=_render_object_crops(samples, dataset.classes),
        leak_examples=_render_leak_examples(dataset),
        max_listed_locations=MAX_LISTED_LOCATIONS,
    )


def _render_object_crops(
    samples: list[Sample], classes: Sequence[str]
) -> dict[str, list[ObjectCrop]]:
    """Return magnified objects of each class, evenly spaced from the smallest to the largest."""
    sample_indices = np.repeat(np.arange(len(samples)), [len(sample.boxes) for sample in samples])
    boxes = np.concatenate([sample.boxes for sample in samples])
    class_ids = np.concatenate([sample.class_ids for sample in samples])
    size_order = compute_box_areas(boxes).argsort()
    displayed_class_ids = np.unique(class_ids)[:MAX_CROPS]
    crops_by_class = {}
    for class_id in displayed_class_ids:
        crop_count = min(MAX_CROPS_PER_CLASS, MAX_CROPS // len(displayed_class_ids))
        box_indices = size_order[class_ids[size_order] == class_id].tolist()
        crops_by_class[classes[class_id]] = [
            _render_object_crop(samples[sample_indices[index]], boxes[index])
            for index in sample_evenly(box_indices, crop_count)
        ]
    return crops_by_class


def _render_object_crop(sample: Sample, box: np.ndarray) -> ObjectCrop:
    image = render_inset(read_image(sample.path), box, CROP_SIZE, [(box, GROUND_TRUTH_COLOR)])
    return ObjectCrop(encode_jpeg_data_url(image), sample.name, *get_box_sizes(box).tolist())


def _render_leak_examples(dataset: AnnotatedDataset) -> dict[str, list[list[SamplePreview]]]:
    """Return pairs of previews under the leak summary of each split."""
    examples = {}
    for split, pairs in dataset.leaks.items():
        examples[format_leak_summary(dataset, split)] = [
            list(map(_render_preview, pair)) for pair in sample_evenly(pairs, MAX_LEAK_EXAMPLES)
        ]
    return examples


def _render_preview(sample: Sample) -> SamplePreview:
    image = fit_image(read_image(sample.path), PREVIEW_SIZE)
    return SamplePreview(encode_jpeg_data_url(image), sample.name)
