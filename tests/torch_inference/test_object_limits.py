"""Every object of a swarm is detected, or the result says that a limit was reached."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from dtd_yolo import Detector, UserError
from dtd_yolo.data.synthetic import render_drone_opacity
from dtd_yolo.inference.backends import Backend
from dtd_yolo.structures.postprocessing import MAX_CANDIDATES
from dtd_yolo.torch_inference.cuda_backend import CudaBackend
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH, DEFAULT_MODEL_PATH

SPACING = 56


def draw_swarm(count, columns=None):
    columns = columns or math.ceil(math.sqrt(count))
    image = np.full((columns * SPACING, columns * SPACING, 3), (225, 190, 160), np.uint8)
    for index in range(count):
        top, left = (SPACING * cell + 10 for cell in divmod(index, columns))
        region = image[top : top + 16, left : left + 28]
        region[:] = region + render_drone_opacity(28, 16) * (40.0 - region)
    return image


class ConstantBackend(Backend):
    """Returns 10 px boxes with the given scores, `spacing` pixels apart."""

    def __init__(self, scores, spacing, **metadata):
        self.metadata = replace(Detector().metadata, classes=["drone"], **metadata)
        lefts = spacing * np.arange(len(scores), dtype=np.float32)
        boxes = np.stack([lefts, 0 * lefts, lefts + 10, 0 * lefts + 10])
        self.outputs = boxes, np.array([scores], np.float32)

    def __call__(self, frame):
        return self.outputs


@pytest.mark.parametrize("path", [DEFAULT_MODEL_PATH, DEFAULT_CHECKPOINT_PATH], ids=["onnx", "pth"])
def test_detector_default_model_detects_144_objects(path):
    detections = Detector(path, 0.5, device="cpu")(draw_swarm(144))
    assert (len(detections), detections.truncated) == (144, False)


def test_detector_more_than_1000_objects_is_truncated():
    detections = Detector()(draw_swarm(1089))
    assert (len(detections), detections.truncated) == (1000, True)


@pytest.mark.parametrize(
    ("scores", "spacing", "max_proposals", "expected"),
    [
        ([0.9] * 101, 12, 0, True),
        ([0.9] * 100, 12, 0, False),
        ([0.9] * 100 + [0.1] * 50, 12, 0, False),
        ([0.9] * (MAX_CANDIDATES + 1), 0, 0, True),
        ([0.9] * 100, 12, None, True),
        ([0.9] * 50 + [0.1] * 50, 12, None, False),
        ([0.9] * 99 + [0.0], 12, None, False),
    ],
    ids=["over", "exact", "filler", "candidates", "proposals", "weak proposals", "spare slot"],
)
def test_detector_truncated_follows_the_limit_reached(scores, spacing, max_proposals, expected):
    backend = ConstantBackend(scores, spacing, max_detections=100, max_proposals=max_proposals)
    assert Detector(backend, 0.5)(np.zeros((16, 2000, 3), np.uint8)).truncated is expected


def test_cuda_backend_full_slots_fall_back_to_dynamic_shapes():
    detector = Detector(CudaBackend(DEFAULT_CHECKPOINT_PATH, torch.device("cpu"), half=False), 0.5)
    results = detector.batch([draw_swarm(count, 12) for count in (144, 3)])
    assert [(len(detections), detections.truncated) for detections in results] == [
        (144, False),
        (3, False),
    ]


@pytest.mark.parametrize(("flags", "expected"), [((), True), (("--max-objects", 250), False)])
def test_export_static_shapes_report_full_slots(flags, expected, dtd):
    size = "--frame-size", 12 * SPACING, 12 * SPACING
    assert dtd("export", DEFAULT_CHECKPOINT_PATH, "--out", "m.onnx", *size, *flags).status == 0
    assert Detector("m.onnx", 0.5)(draw_swarm(144)).truncated is expected
    assert Detector("m.onnx", 0.5)(draw_swarm(3, 12)).truncated is False


def test_detector_checkpoint_with_backend_raises():
    with pytest.raises(UserError, match="runs in PyTorch"):
        Detector(DEFAULT_CHECKPOINT_PATH, backend="onnxruntime")
