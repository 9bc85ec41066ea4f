"""The CUDA backend and the static export, as far as a CPU can run them."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from dtd_yolo import Detector, UserError
from dtd_yolo.data.synthetic import draw_scene
from dtd_yolo.torch_inference.cuda_backend import CudaBackend

STORED_DIRECTORY = Path(__file__).parents[1] / "stored_formats" / "1"
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
# From the operator table of TensorRT's ONNX parser. None has an output shape that depends on data.
TENSORRT_OP_TYPES = set(
    """Add And Cast Clip Concat Constant ConstantOfShape Conv DepthToSpace Div Equal Exp Expand
    Flatten Gather GatherElements Greater GreaterOrEqual Identity LeakyRelu Less Max MaxPool Min Mul
    Or Pad Pow Range ReduceMax ReduceMean Relu Reshape Resize Round Shape Sigmoid Slice Softmax
    Split Sqrt Squeeze Sub TopK Transpose Unsqueeze Where""".split()  # noqa: SIM905
)


def draw_scenes(*sizes):
    return [draw_scene(*size, np.random.default_rng(seed))[0] for seed, size in enumerate(sizes)]


def assert_detections_close(actual, expected, box_tolerance=0.01, score_tolerance=1e-3):
    assert sum(map(len, expected)) >= 3
    for actual_frame, expected_frame in zip(actual, expected, strict=True):
        assert actual_frame.boxes == pytest.approx(expected_frame.boxes, abs=box_tolerance)
        assert actual_frame.scores == pytest.approx(expected_frame.scores, abs=score_tolerance)


@pytest.mark.parametrize("device", DEVICES)
def test_cuda_backend_batches_and_threads_match_cpu_backend(device, checkpoint):
    frames = draw_scenes(*[(200, 150)] * 3, (160, 128), (200, 150))
    expected = list(map(Detector(checkpoint, 0.4, device="cpu"), frames))
    detector = Detector(CudaBackend(checkpoint, torch.device(device), half=False), 0.4)
    tolerances = (1, 0.05) if device == "cuda" else ()  # CUDA multiplies in TF32.
    for _ in range(2):  # The second call replays the recorded graphs.
        assert_detections_close(detector.batch(frames), expected, *tolerances)
    with ThreadPoolExecutor(5) as pool:
        assert_detections_close(list(pool.map(detector, frames)), expected, *tolerances)


def test_detector_batch_on_cpu_equals_single_frames(model):
    frames = draw_scenes(*[(200, 150)] * 3)
    detector = Detector(model, 0.4, threads=1)
    assert_detections_close(detector.batch(frames), list(map(detector, frames)))


def test_detector_onnx_on_cuda_raises(model):
    with pytest.raises(UserError, match=r"use its \.pth"):
        Detector(model, device="cuda")


@pytest.mark.parametrize("name", ["best.pth", "paper.pth"])
def test_export_frame_size_has_only_tensorrt_operators(name, dtd):
    checkpoint = STORED_DIRECTORY / name
    outcome = dtd("export", checkpoint, "--out", "m.onnx", "--frame-size", 160, 128)
    assert outcome.status == 0, outcome.err
    nodes = onnx.load("m.onnx").graph.node
    assert {node.op_type for node in nodes} <= TENSORRT_OP_TYPES
    assert [node.op_type for node in nodes if "frame" in node.input] == ["Cast"]
    frames = draw_scenes(*[(160, 128)] * 3)
    actual = [detections[:1] for detections in Detector("m.onnx", 0.01).batch(frames)]
    expected = [detections[:1] for detections in Detector(checkpoint, 0.01).batch(frames)]
    assert_detections_close(actual, expected)
    with pytest.raises(UserError, match="160×128"):
        Detector("m.onnx")(frames[0][:100])


SCRIPT_WITHOUT_OPTIONAL_PACKAGES = """
import runpy, sys
absent = "av huggingface_hub lxml matio onnx onnxruntime openvino safetensors tensorboard"
sys.modules.update(dict.fromkeys(absent.split()))
runpy.run_module("benchmarks.gpu_check", run_name="__main__")
"""


def test_gpu_check_without_optional_packages_runs_every_part():
    command = [sys.executable, "-c", SCRIPT_WITHOUT_OPTIONAL_PACKAGES, "--small"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=400)
    records = list(map(json.loads, output.splitlines()))
    assert [record["agrees"] for record in records if "check" in record] == [True, True]
    assert [record["amp"] for record in records if "train" in record] == [False, True, True]
    timed_models = [record["time"] for record in records if "time" in record]
    assert timed_models == ["dtd-fast", "dtd-yolov4-tiny", "yolox-nano"]
