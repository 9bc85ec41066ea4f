"""PNG plots of (N, 2) box widths and heights."""

import math

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import NullFormatter

from dtd_yolo.data.anchors import DEFAULT_ANCHORS, compute_shape_iou
from dtd_yolo.visualization.plots import create_axes, render_png

MAX_POINTS = 5000
NUM_BIN_EDGES = 40


def plot_anchors(box_sizes: np.ndarray, anchors: np.ndarray) -> bytes:
    """Plot the box sizes, colored by their best anchor, with the fitted and default anchors."""
    points = box_sizes[:: math.ceil(len(box_sizes) / MAX_POINTS)]
    anchor_indices = compute_shape_iou(points, anchors).argmax(1)
    axes = create_axes("width (px)", "height (px)")
    axes.scatter(points[:, 0], points[:, 1], s=8, c=anchor_indices, cmap="tab10", alpha=0.6)
    axes.scatter(
        anchors[:, 0],
        anchors[:, 1],
        s=110,
        marker="X",
        c="black",
        edgecolors="white",
        label="fitted anchors",
    )
    axes.scatter(
        DEFAULT_ANCHORS[:, 0],
        DEFAULT_ANCHORS[:, 1],
        s=60,
        marker="s",
        c="none",
        edgecolors="black",
        label="YOLOv4-tiny anchors",
    )
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    _set_decimal_tick_labels(axes.xaxis)
    _set_decimal_tick_labels(axes.yaxis)
    axes.legend()
    return render_png(axes)


def plot_size_histogram(box_sizes: np.ndarray) -> bytes:
    side_lengths = np.sqrt(box_sizes.prod(1))
    bin_edges = np.geomspace(side_lengths.min() / 1.1, side_lengths.max() * 1.1, NUM_BIN_EDGES)
    median = np.median(side_lengths)
    axes = create_axes("box size: √area (px)", "boxes")
    axes.hist(side_lengths, bin_edges.tolist())
    axes.axvline(median, color="black", label=f"median {median:.0f} px")
    axes.set_xscale("log", base=2)
    _set_decimal_tick_labels(axes.xaxis)
    axes.legend()
    return render_png(axes)


def _set_decimal_tick_labels(axis: Axis) -> None:
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
