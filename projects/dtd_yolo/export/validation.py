"""Comparing an exported model with its checkpoint."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dtd_yolo.data.digests import TrainedImages
from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.data.synthetic import draw_scene
from dtd_yolo.evaluation.detection_evaluation import MIN_EVALUATION_SCORE, Evaluation
from dtd_yolo.inference.backends import BACKENDS, RawPredictions
from dtd_yolo.inference.detector import Detector
from dtd_yolo.models.data_preprocessors.frame_preprocessor import normalize_and_pad
from dtd_yolo.structures.bbox import get_box_sizes
from dtd_yolo.torch_inference.pytorch_backend import TorchBackend
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console

SCORE_TOLERANCE = 1e-3
# As a fraction of the box's longer side.
BOX_TOLERANCE = 1e-2
# The second size needs padding, but less than one cell: cells within padding have tied scores.
CHECKED_SIZES = ((320, 256), (349, 187))
FRAMES_PER_SIZE = 3
# Rounding can reorder dense scores whose ratio is this close to 1, as an undertrained model's are.
TIE_TOLERANCE = 1e-4
NUM_RANKS_CHECKED_FOR_TIES = 16


def _compute_errors(expected: RawPredictions, actual: RawPredictions) -> tuple[float, float]:
    """Return the largest score error and the largest relative box error."""
    expected_boxes, expected_scores = expected
    actual_boxes, actual_scores = actual
    if actual_scores.shape != expected_scores.shape:
        return math.inf, math.inf
    box_errors = abs(actual_boxes - expected_boxes) / get_box_sizes(expected_boxes.T).max(1).clip(1)
    return abs(actual_scores - expected_scores).max(), box_errors.max()


@torch.no_grad()
def _find_ties(model: Any, frame: np.ndarray) -> np.ndarray:
    """Return whether each of the highest dense scores ties with the next one."""
    inputs = normalize_and_pad(torch.tensor(frame)[None], model.data_preprocessor.pad_size_divisor)
    scores = model.predict_dense(inputs)[1][0].amax(0)
    scores = scores.sort(descending=True).values[:NUM_RANKS_CHECKED_FOR_TIES].numpy()
    return scores[1:] >= (1 - TIE_TOLERANCE) * scores[:-1]


def _compare_top_predictions(
    expected: RawPredictions, actual: RawPredictions, expected_index: int
) -> tuple[float, float]:
    """Compare the first of `actual`, which is in the dense head's order, with its counterpart."""
    return _compute_errors(
        (expected[0][:, [expected_index]], expected[1][:, [expected_index]]),
        (actual[0][:, :1], actual[1][:, :1]),
    )


def check_output_parity(
    reference: TorchBackend, path: Path, frame_size: tuple[int, int] | None
) -> dict[str, Any]:
    """Compare raw outputs in every installed runtime. Return the errors, or raise if too large."""
    backends = [backend_class(path, None) for backend_class in BACKENDS.values()]
    selects_proposals = reference.model.get_max_predictions(static_shapes=False) > 0
    selects_predictions = selects_proposals or frame_size is not None
    num_tied_frames = 0

    def compare_frame(frame: np.ndarray) -> list[tuple[float, float]]:
        nonlocal num_tied_frames
        expected = reference(frame)
        outputs = [backend(frame) for backend in backends]
        ties = _find_ties(reference.model, frame) if selects_predictions else np.zeros(1, bool)
        if ties[0]:  # Each runtime may rank another box first.
            num_tied_frames += 1
            return [(abs(scores.max() - expected[1].max()), 0.0) for _, scores in outputs]
        if frame_size or ties.any():  # The other predictions may differ in number and order.
            top_index = 0 if selects_proposals else int(expected[1].max(0).argmax())
            return [_compare_top_predictions(expected, actual, top_index) for actual in outputs]
        return [_compute_errors(expected, actual) for actual in outputs]

    rng = np.random.default_rng(0)
    errors = np.array(  # (size, frame, backend, 2)
        [
            [compare_frame(draw_scene(*size, rng)[0]) for _ in range(FRAMES_PER_SIZE)]
            for size in ([frame_size] if frame_size else CHECKED_SIZES)
        ]
    )
    if num_tied_frames:
        console.print(
            f"The best predictions tie in {num_tied_frames} test frames, as in an undertrained"
            " model, so only scores were compared there"
        )
    if selects_predictions:
        # A threshold can change one frame's selection of predictions; a defect affects all frames.
        errors = np.median(errors, axis=1, keepdims=True)
    score_error, box_error = errors.max((0, 1, 2)).tolist()
    if not (score_error <= SCORE_TOLERANCE and box_error <= BOX_TOLERANCE):
        raise UserError(
            f"the export differs from the checkpoint, by {score_error:.2g} in score and"
            f" {box_error:.2%} of a box, so it was not written"
        )
    return {"max_score_error": score_error, "max_box_error": box_error}


def check_accuracy_drop(
    reference: TorchBackend, path: Path, data: AnnotatedDataset, max_drop: float
) -> dict[str, Any]:
    """Compare AP on the val split. Return both values, or raise past `max_drop` points."""
    samples = data.splits.get("val") or data.get_split("all")
    trained_images = TrainedImages.from_metadata(reference.metadata.trained_with)
    trained_samples = set(trained_images.find_samples(samples))
    # The paper's splits have only trained-on val images, which can still show the change.
    held_out_samples = [sample for sample in samples if sample not in trained_samples]
    if trained_samples:
        usage = "left out of the comparison" if held_out_samples else "the only ones to compare on"
        console.print(
            f"The model was trained on {len(trained_samples):,} val images, which are {usage}"
        )
    reference_metrics, exported_metrics = (
        Evaluation.from_detector(
            Detector(model, MIN_EVALUATION_SCORE), held_out_samples or samples, data.classes
        ).compute_metrics()
        for model in (reference, path)
    )
    comparison = {}
    for name in sorted(reference_metrics.keys() & {"AP50", "centre_AP"}):
        values = {"checkpoint": reference_metrics[name], "exported": exported_metrics[name]}
        comparison[f"val_{name}"] = values
        if (drop := 100 * (values["checkpoint"] - values["exported"])) > max_drop:
            raise UserError(
                f"the export loses {drop:.1f} points of {name} on val, over the limit of"
                f" {max_drop:g} (--max-drop), so it was not written"
            )
    if not comparison:
        raise UserError("val has no boxes of the model's classes, so the change cannot be measured")
    return comparison
