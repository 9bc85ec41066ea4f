"""Compute the tracker's input for each frame: objects and camera motion."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dtd_yolo.inference.detector import Detector
from dtd_yolo.media.frames import Frame
from dtd_yolo.monitoring.camera_motion import CameraMotionEstimator
from dtd_yolo.structures.bbox import compute_iou, get_box_centers
from dtd_yolo.structures.detections import Detections

# The tracker uses detections down to this fraction of the model's `score_thr`.
TRACKING_THRESHOLD_RATIO = 0.3
SAME_OBJECT_IOU = 0.3


@dataclass(frozen=True)
class FrameDetections:
    """Hold the objects of one frame.

    Attributes:
        frame_index: the frame's index.
        size: the frame's width and height.
        boxes: (N, 4), one row per object.
        scores: (N, C), each object's score for every class.
        camera_motion: the (2, 3) affine transform from the previous frame.
    """

    frame_index: int
    time: float
    size: tuple[int, int]
    boxes: np.ndarray
    scores: np.ndarray
    camera_motion: np.ndarray

    @property
    def diagonal(self) -> float:
        return math.hypot(*self.size)


class FrameAnalyzer:
    """Convert one source's frames, in order, to `FrameDetections`.

    Args:
        ignored_polygons: (P, 2) fractions of the frame. Objects centered in one are omitted.
        on_truncation: called for each frame that has more objects than the model's limit.
    """

    def __init__(
        self,
        detector: Detector,
        ignored_polygons: Sequence[np.ndarray] = (),
        on_truncation: Callable[[], None] | None = None,
    ) -> None:
        tracking_threshold = TRACKING_THRESHOLD_RATIO * detector.metadata.score_thr
        self._detector = detector.with_threshold(tracking_threshold)
        self._ignored_polygons = ignored_polygons
        self._on_truncation = on_truncation
        self._frame_size = (0, 0)
        self._motion_estimator = CameraMotionEstimator()

    def __call__(self, frame: Frame) -> FrameDetections:
        height, width = frame.image.shape[:2]
        frame_size = (width, height)
        if frame_size != self._frame_size:
            self._frame_size = frame_size
            self._motion_estimator = CameraMotionEstimator()
        detections = self._detector(frame.image)
        if detections.truncated and self._on_truncation:
            self._on_truncation()
        boxes, scores = group_by_object(detections)
        relative_centers = get_box_centers(boxes) / frame_size
        keep = np.array([not self._is_ignored(x, y) for x, y in relative_centers], bool)
        camera_motion = self._motion_estimator(frame.image)
        return FrameDetections(
            frame.index, frame.time, frame_size, boxes[keep], scores[keep], camera_motion
        )

    def _is_ignored(self, x: float, y: float) -> bool:
        return any(
            cv2.pointPolygonTest(polygon, (x, y), measureDist=False) >= 0
            for polygon in self._ignored_polygons
        )


def group_by_object(detections: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Merge overlapping detections of different classes, keeping the highest-scoring box.

    Returns:
        (N, 4) boxes and (N, C) class scores.
    """
    scores = np.zeros((len(detections), len(detections.classes)))
    if len(detections):
        is_same_object = compute_iou(detections.boxes, detections.boxes) >= SAME_OBJECT_IOU
        np.fill_diagonal(is_same_object, True)
        # Detections are sorted by score, so each row's first match is its group's best box.
        group_indices = is_same_object.argmax(1)
        np.maximum.at(scores, (group_indices, detections.class_ids), detections.scores)
    is_group = scores.any(1)
    return detections.boxes[is_group].astype(float), scores[is_group]
