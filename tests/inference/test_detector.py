import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dtd_yolo import Detector, UserError
from dtd_yolo.inference.backends import BACKENDS
from dtd_yolo.media.images import read_image
from dtd_yolo.structures.bbox import compute_iou
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH, DEFAULT_MODEL_PATH
from tests.helpers import write_file
from tests.inference.scenes import make_drone_scene

TIMEOUT_SECONDS = 60
parametrize_backend = pytest.mark.parametrize("backend", BACKENDS)


@parametrize_backend
@pytest.mark.parametrize("size", [(333, 171), (129, 517)])
def test_detector_any_frame_size_gives_boxes_in_frame_pixels(backend, size, model):
    image, gt_boxes = make_drone_scene(*size)
    detections = Detector(model, 0.2, backend, threads=1)(image)
    assert (compute_iou(gt_boxes, detections.boxes).max(1) > 0.4).all()
    assert detections.labels[0] == "drone"


@parametrize_backend
@pytest.mark.parametrize(("height", "width"), [(1, 1), (3, 2000)])
def test_detector_degenerate_blank_frame_gives_no_detections(backend, height, width, model):
    detections = Detector(model, backend=backend)(np.zeros((height, width, 3), np.uint8))
    assert detections.boxes.shape == (0, 4)


@parametrize_backend
def test_detector_8k_frame_detects_drone_in_far_corner(backend, model):
    patch, patch_boxes = make_drone_scene(320, 240)
    image = np.pad(patch, [(4320 - 240, 0), (7680 - 320, 0), (0, 0)], mode="edge")
    gt_boxes = patch_boxes + np.tile((7680 - 320, 4320 - 240), 2)
    detections = Detector(model, 0.2, backend, threads=1)(image)
    assert (compute_iou(gt_boxes, detections.boxes).max(1) > 0.4).all()
    assert (detections.boxes <= (7680, 4320, 7680, 4320)).all()


@parametrize_backend
def test_detector_concurrent_calls_with_mixed_sizes_match_serial_calls(backend, model):
    detector = Detector(model, 0.05, backend, threads=1)
    frames = [make_drone_scene(width, 128)[0] for width in (160, 168, 176)]
    frames += [frame[:, ::-1] for frame in frames]
    expected = [detector(frame).boxes.tolist() for frame in frames]
    assert all(expected)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(detector, frames * 20, timeout=TIMEOUT_SECONDS)
        assert [detections.boxes.tolist() for detections in results] == expected * 20


def test_detector_batch_of_array_and_path_matches_single_calls(model):
    # With several OpenVINO threads, the very narrow INT8 fixture is not bit-reproducible.
    detector = Detector(model, 0.2, threads=1)
    frames = [
        make_drone_scene(160, 128)[0],
        write_file(Path("a.png"), make_drone_scene(96, 200)[0]),
    ]
    expected = [detector(frame).to_records() for frame in frames]
    assert all(expected)
    assert [detections.to_records() for detections in detector.batch(frames)] == expected


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (np.zeros((8, 8, 3)), "uint8 BGR"),
        (np.broadcast_to(np.uint8(0), (17000, 17000, 3)), "over the limit"),
        (None, "not NoneType"),
    ],
)
def test_detector_invalid_frame_raises(frame, message, model):
    with pytest.raises(UserError, match=message):
        Detector(model)(frame)


def test_detector_zero_score_thr_raises(model):
    with pytest.raises(UserError, match="threshold"):
        Detector(model, score_thr=0)


@parametrize_backend
def test_detector_invalid_model_file_raises(backend):
    with pytest.raises(UserError, match="not an ONNX file"):
        Detector(write_file(Path("model.onnx"), "text"), backend=backend)


def test_default_model_is_int8_with_four_classes():
    metadata = Detector().metadata
    assert metadata.classes == ["drone", "bird", "airplane", "helicopter"]
    assert metadata.precision == "int8"


@pytest.mark.parametrize(
    ("path", "max_bytes"), [(DEFAULT_MODEL_PATH, 2e6), (DEFAULT_CHECKPOINT_PATH, 4e6)]
)
def test_default_model_file_is_within_size_limit(path, max_bytes):
    assert path.stat().st_size <= max_bytes


@parametrize_backend
def test_default_model_on_labeled_image_detects_every_drone(backend, pytestconfig):
    data_root = pytestconfig.rootpath / "tests/stored_formats/1/data"
    image = read_image(data_root / "images/test/test_00000.jpg")
    labels = np.loadtxt(data_root / "labels/test/test_00000.txt")
    image_size = image.shape[1::-1]
    centers = labels[:, 1:3] * image_size
    half_sizes = labels[:, 3:] * image_size / 2
    gt_boxes = np.hstack([centers - half_sizes, centers + half_sizes])
    detections = Detector(backend=backend)(image)
    assert detections.labels == ["drone", "drone"]
    assert (compute_iou(gt_boxes, detections.boxes).max(1) > 0.5).all()


AUDITED_COMMAND_SCRIPT = """
import sys
socket_events = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and socket_events.append(event))
from dtd_yolo.cli.main import main
assert main(sys.argv[1:]) == 0
forbidden_modules = ("torch", "mmdet", "scipy", "openvino_telemetry")
loaded_modules = [name for name in forbidden_modules if sys.modules.get(name)]
assert not loaded_modules, loaded_modules
assert not socket_events, socket_events
"""


@parametrize_backend
def test_detect_exported_model_uses_no_torch_socket_or_home_directory(backend, model, tmp_path):
    image_path = write_file(Path("a.png"), make_drone_scene(160, 128)[0])
    arguments = ["detect", image_path, "--model", model, "--backend", backend]
    subprocess.run(
        [sys.executable, "-c", AUDITED_COMMAND_SCRIPT, *arguments],
        check=True,
        env={"HOME": tmp_path, "PYTHONPATH": os.pathsep.join(sys.path)},
        timeout=TIMEOUT_SECONDS,
    )
    assert not list(tmp_path.iterdir())


SIGNAL_AFTER_DETECTORS_SCRIPT = """
import gc, signal, sys
import numpy as np
from dtd_yolo import Detector
detectors = [Detector(sys.argv[1]) for _ in range(3)]
for detector in detectors:
    detector(np.zeros((32, 32, 3), np.uint8))
del detector
while detectors:
    del detectors[0]
    gc.collect()
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
signal.raise_signal(signal.SIGUSR1)
"""


def test_detector_after_garbage_collection_leaves_signals_working(model):
    command = [sys.executable, "-c", SIGNAL_AFTER_DETECTORS_SCRIPT, model]
    process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert process.stdout == "handled\n"
