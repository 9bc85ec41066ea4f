"""The precision-recall plot and the annotated sample frames of an evaluation."""

from pathlib import Path

from dtd_yolo.data.structures import sample_evenly
from dtd_yolo.evaluation.detection_evaluation import Evaluation
from dtd_yolo.inference.writers import draw_detections
from dtd_yolo.media.images import read_image, write_image
from dtd_yolo.utils.fileio import UniquePathAllocator, write_atomically
from dtd_yolo.visualization.annotators import GROUND_TRUTH_COLOR, draw_outline, format_class_name
from dtd_yolo.visualization.plots import create_axes, render_png

MAX_SAMPLE_FRAMES = 24


def draw_evaluation(evaluation: Evaluation, score_thr: float, output_directory: Path) -> None:
    """Write the PR curves, if any, and evenly spaced frames with their ground truth in green."""
    path_allocator = UniquePathAllocator()
    if evaluation.curves:
        plot_path = path_allocator.allocate_path(output_directory / "pr_curve.png")
        write_atomically(plot_path, _plot_pr_curves(evaluation, score_thr))
    pairs = list(zip(evaluation.samples, evaluation.detections, strict=True))
    for sample, detections in sample_evenly(pairs, MAX_SAMPLE_FRAMES):
        image = read_image(sample.path)
        for box in sample.boxes:
            draw_outline(image, box, GROUND_TRUTH_COLOR)
        image = draw_detections(image, detections[detections.scores >= score_thr])
        write_image(path_allocator.allocate_path(output_directory / f"{sample.stem}.jpg"), image)


def _plot_pr_curves(evaluation: Evaluation, score_thr: float) -> bytes:
    axes = create_axes("recall", "precision")
    lines = []
    labels = []
    for metric_name, curves in evaluation.curves.items():
        metric_title = metric_name.replace("_", " ")
        for class_name, curve in curves.items():
            precisions, recalls = curve.compute_points()
            (line,) = axes.plot(recalls, precisions)
            precision, recall = curve.get_precision_recall(score_thr)
            axes.plot(recall, precision, "o", color=line.get_color())
            display_name = format_class_name(class_name, evaluation.classes.index(class_name))
            lines.append(line)
            labels.append(f"{display_name}: {metric_title} {100 * curve.compute_ap():.1f}")
    axes.set(xlim=(0, 1), ylim=(0, 1.02), title=f"dots: score threshold {score_thr:g}")
    # A class name may contain `$`, which must not start math text.
    for text in axes.legend(lines, labels, loc="lower left").get_texts():
        text.set_parse_math(False)
    return render_png(axes)
