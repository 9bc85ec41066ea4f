"""Convert a network's dense predictions to final boxes."""

import cv2
import numpy as np

from dtd_yolo.structures.bbox import clip_boxes, get_box_sizes

# The limit before NMS. A dense head scores up to about 30 predictions on one object.
MAX_CANDIDATES = 30_000
# The prediction count of a dense head's static-shape graph, which is TensorRT's TopK limit.
STATIC_CANDIDATES = 3840


def postprocess_predictions(
    boxes: np.ndarray,
    scores: np.ndarray,
    size: tuple[int, int],
    score_thr: float,
    nms_iou: float,
    max_detections: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Apply the score threshold, clip the boxes to the frame, and run NMS within each class.

    Args:
        boxes: (4, N) boxes.
        scores: (C, N) class scores.
        size: the frame's width and height.

    Returns:
        (K, 4) boxes, (K,) scores and (K,) class ids, in descending order of score.
    """
    prediction_count = scores.shape[1]
    flat_scores = scores.reshape(-1)
    indices = np.flatnonzero(flat_scores >= score_thr)
    if not len(indices):
        return np.empty((0, 4), np.float32), flat_scores[indices], indices
    if len(indices) > MAX_CANDIDATES:
        indices = indices[np.argpartition(-flat_scores[indices], MAX_CANDIDATES)[:MAX_CANDIDATES]]
    indices = indices[np.argsort(-flat_scores[indices], kind="stable")]

    candidate_boxes = clip_boxes(boxes[:, indices % prediction_count].T, *size)
    is_in_frame = (get_box_sizes(candidate_boxes) > 0).all(1)
    candidate_boxes = candidate_boxes[is_in_frame]
    indices = indices[is_in_frame]
    candidate_scores = flat_scores[indices]
    class_ids = indices // prediction_count

    keep = _apply_nms(candidate_boxes, candidate_scores, class_ids, nms_iou, max_detections)
    return candidate_boxes[keep], candidate_scores[keep], class_ids[keep]


def _apply_nms(
    boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, nms_iou: float, max_count: int
) -> np.ndarray:
    """Return the indices of at most `max_count` boxes. The inputs are sorted by score."""
    xywh_boxes = np.hstack([boxes[:, :2], get_box_sizes(boxes)])
    # NMS is quadratic in the box count, and a short prefix usually yields `max_count` boxes.
    prefix_length = 4 * max_count
    while True:
        prefix = (xywh_boxes[:prefix_length], scores[:prefix_length], class_ids[:prefix_length])
        keep = cv2.dnn.NMSBoxesBatched(*prefix, 0, nms_iou)  # type: ignore[arg-type]
        if len(keep) >= max_count or prefix_length >= len(boxes):
            return np.array(keep, np.intp)[:max_count]
        prefix_length *= 2


def has_truncated_proposals(scores: np.ndarray, max_proposals: int, score_thr: float) -> bool:
    """Return whether a graph that outputs at most `max_proposals` may have omitted an object.

    `scores` is (C, N), in the graph's ranking order, and zero in unused slots. Omitted proposals
    rank below all of these, so they are background if the last scores are under `score_thr`.
    """
    if scores.shape[1] != max_proposals or not scores[:, -1].any():
        return False
    # Proposals are ranked by the first stage's score, which only approximates the final score.
    tail_length = 1 if max_proposals == STATIC_CANDIDATES else max(1, max_proposals // 10)
    return bool(scores[:, -tail_length:].max() >= score_thr)
