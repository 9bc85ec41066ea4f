"""Render Matplotlib plots without a display."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def create_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((6, 4.2), dpi=110, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid(alpha=0.25)
    return axes


def render_png(axes: Axes) -> bytes:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="png")  # type: ignore[union-attr]
    return buffer.getvalue()
