"""Provide synthetic flights, a fake backend that detects red pixels, and event helpers."""

import json
from pathlib import Path

import cv2
import numpy as np

from dtd_yolo.monitoring.camera_motion import IDENTITY_TRANSFORM
from dtd_yolo.monitoring.frame_analyzer import FrameDetections
from dtd_yolo.structures.model_metadata import ModelMetadata

METADATA = ModelMetadata(
    classes=["drone", "bird"],
    anchors=[],
    strides=[],
    input_size=None,
    score_thr=0.5,
    nms_iou=0.15,
    max_detections=100,
    trained_with={},
)
DRONE_SCORES = (0.9, 0.05)
MARGINAL_DRONE_SCORES = (0.51, 0.05)
BIRD_SCORES = (0.3, 0.9)
RED = (0, 0, 255)


def get_red_mask(image):
    return image[..., 2].astype(int) - image[..., 0] > 90


class RedPixelBackend:
    """Detect each connected red region as a drone."""

    metadata = METADATA

    def __call__(self, frame):
        component_stats = cv2.connectedComponentsWithStats(get_red_mask(frame).astype(np.uint8))[2]
        boxes = component_stats[1:, :4].astype(np.float32)
        boxes[:, 2:] += boxes[:, :2]
        return boxes.T, np.tile(np.float32(DRONE_SCORES)[:, None], len(boxes))


def get_flight_position(frame_index):
    """Return the top-left corner of a drone that completes an ellipse in 50 frames."""
    angle = 2 * np.pi * frame_index / 50
    return int(100 + 40 * np.sin(angle)), int(80 + 30 * np.cos(angle))


def make_flight_frames(frame_count, visible_indices=None, size=(320, 240)):
    """Draw an 8 px red drone over gray blocks, in the frames of `visible_indices` or in all."""
    blocks = np.random.default_rng(0).integers(90, 200, (12, 16), np.uint8)
    gray_background = cv2.resize(blocks, size, interpolation=cv2.INTER_NEAREST)
    images = [cv2.cvtColor(gray_background, cv2.COLOR_GRAY2BGR) for _ in range(frame_count)]
    for index, image in enumerate(images):
        if visible_indices is None or index in visible_indices:
            x, y = get_flight_position(index)
            image[y : y + 8, x : x + 8] = RED
    return images


def make_frame_detections(
    objects, frame_index, frame_rate=30, camera_shift=(0, 0), box_size=8, frame_size=(1920, 1080)
):
    """Build detections from `(x, y, scores)` tuples. The scene moved by `camera_shift` pixels."""
    boxes = np.array([[x, y, x + box_size, y + box_size] for x, y, _ in objects], float)
    scores = np.array([object_scores for _, _, object_scores in objects])
    camera_motion = IDENTITY_TRANSFORM.copy()
    camera_motion[:, 2] = camera_shift
    return FrameDetections(
        frame_index,
        frame_index / frame_rate,
        frame_size,
        boxes.reshape(-1, 4),
        scores.reshape(-1, 2),
        camera_motion,
    )


def get_event_types(events):
    return [event["event"] for event in events]


def read_logged_events(output_directory):
    path = Path(output_directory, "events.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
