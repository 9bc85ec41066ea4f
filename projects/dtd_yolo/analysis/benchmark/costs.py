"""The complexity and memory use of a trained model, and the functions that time it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from mmdet.models import TwoStageDetector

from dtd_yolo.analysis.benchmark.results import ModelCost, TimingConditions
from dtd_yolo.analysis.flops import compute_complexity
from dtd_yolo.analysis.hardware import get_hardware_name, measure_peak_bytes
from dtd_yolo.analysis.latency import cycle_frames, get_cpu_name
from dtd_yolo.data.structures import Sample, sample_evenly
from dtd_yolo.export.graph import convert_to_onnx
from dtd_yolo.export.onnx_export import export_onnx
from dtd_yolo.inference.backends import compile_for_latency, get_openvino_core
from dtd_yolo.inference.detector import Detector
from dtd_yolo.media.images import read_image
from dtd_yolo.torch_inference.predictor import Predictor
from dtd_yolo.torch_inference.pytorch_backend import is_exportable

NUM_TIMING_FRAMES = 8
END_TO_END = "array to boxes"
NETWORK_ONLY = "network alone"


@dataclass(frozen=True)
class TimingTarget:
    """A function that processes one frame, and the conditions under which it does."""

    conditions: TimingConditions
    run_inference: Callable[[], object]


def load_timing_frames(samples: Sequence[Sample], frame_size: tuple[int, int]) -> list[np.ndarray]:
    """Read `NUM_TIMING_FRAMES` evenly spaced samples, resized to `frame_size` (width, height)."""
    selected_samples = sample_evenly(samples, NUM_TIMING_FRAMES)
    return [cv2.resize(read_image(sample.path), frame_size) for sample in selected_samples]


def measure_model_cost(predictor: Predictor, frame: np.ndarray) -> ModelCost:
    model = predictor.model
    complexity = compute_complexity(model, predictor.preprocess_frame(frame))
    weight_bytes = sum(tensor.nbytes for tensor in chain(model.parameters(), model.buffers()))
    activation_bytes = measure_peak_bytes(partial(predictor, frame), predictor.device)
    return ModelCost(
        params=complexity["params"],
        gflops=complexity["gflops"],
        shape=complexity["shape"],
        file_mb=predictor.path.stat().st_size / 1e6,
        peak_mb=(weight_bytes + activation_bytes) / 1e6,
    )


def build_pytorch_target(predictor: Predictor, frames: Sequence[np.ndarray]) -> TimingTarget:
    conditions = TimingConditions("PyTorch", get_hardware_name(predictor.device), END_TO_END)
    return TimingTarget(conditions, cycle_frames(predictor, frames))


def build_openvino_target(
    predictor: Predictor, frames: Sequence[np.ndarray]
) -> TimingTarget | None:
    """Time an exportable model end to end, and any other single-stage model's network only.

    Returns None for other two-stage models, and on a GPU, since OpenVINO runs on the CPU.
    """
    if predictor.device.type != "cpu":
        return None
    if is_exportable(predictor.model):
        conditions = TimingConditions("OpenVINO", get_cpu_name(), END_TO_END)
        return TimingTarget(conditions, cycle_frames(_export_detector(predictor), frames))
    if isinstance(predictor.model, TwoStageDetector):
        return None
    conditions = TimingConditions("OpenVINO", get_cpu_name(), NETWORK_ONLY)
    return TimingTarget(conditions, _compile_network(predictor, frames[0]))


def _export_detector(predictor: Predictor) -> Detector:
    with TemporaryDirectory() as directory:
        onnx_path = Path(directory, "model.onnx")
        export_onnx(predictor.path, onnx_path)
        detector = Detector(onnx_path)
    if predictor.input_size:
        detector.metadata = replace(detector.metadata, input_size=predictor.input_size)
    return detector


def _compile_network(predictor: Predictor, frame: np.ndarray) -> Callable[[], object]:
    """Return a function that runs the network on `frame`, without pre- or postprocessing."""
    inputs = predictor.preprocess_frame(frame)
    network = get_openvino_core().read_model(convert_to_onnx(predictor.model, inputs))
    request = compile_for_latency(network).create_infer_request()
    input_array = np.ascontiguousarray(inputs.numpy(force=True))
    return partial(request.infer, input_array, share_inputs=True, share_outputs=True)
