"""Our models' end-to-end latency, interleaved with that of YOLO26n's network alone.

python -m benchmarks.speed PEER_DIR IMAGE_DIR [MODEL.onnx ...]

`export_peer.py` writes PEER_DIR. Images from IMAGE_DIR are resized to each frame size. A cluttered
image gives more proposals, so every model is timed on the image with the median proposal count.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import save_results
from dtd_yolo import Detector
from dtd_yolo.analysis.latency import cycle_frames, measure_latencies
from dtd_yolo.inference.backends import BACKENDS, get_openvino_core
from dtd_yolo.inference.telemetry import disable_telemetry
from dtd_yolo.media.images import read_image
from dtd_yolo.utils.resources import DEFAULT_MODEL_PATH

FRAME_SIZES = ((640, 512), (1920, 1080), (3840, 2160))
MAX_IMAGES = 16


def load_peer_functions(peer_directory: Path, frame: np.ndarray) -> dict[str, Callable]:
    """Return functions that run YOLO26n's network on `frame`, by precision and runtime."""
    disable_telemetry()
    import onnxruntime

    height, width = frame.shape[:2]
    padded_frame = np.pad(frame, ((0, -height % 32), (0, 0), (0, 0)))
    inputs = np.ascontiguousarray(padded_frame.transpose(2, 0, 1)[None] / np.float32(255))
    stem = f"yolo26n-{width}x{len(padded_frame)}"
    # The peer shares no core with a video decoder, so it keeps OpenVINO's thread pinning.
    properties = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    model_paths = {
        "float32": peer_directory / f"{stem}.onnx",
        "int8": peer_directory / f"{stem}_int8_openvino_model/{stem}.xml",
    }
    functions = {}
    for precision, path in model_paths.items():
        request = get_openvino_core().compile_model(path, "CPU", properties).create_infer_request()
        functions[f"yolo26n {precision} openvino"] = partial(
            request.infer, inputs, share_inputs=True, share_outputs=True
        )
    session = onnxruntime.InferenceSession(model_paths["float32"])
    functions["yolo26n float32 onnxruntime"] = partial(session.run, None, {"images": inputs})
    return functions


def count_proposals(detector: Detector, frame: np.ndarray) -> int:
    return detector._backend(frame)[0].shape[1]


def main(peer_directory: Path, image_directory: Path, *model_paths: Path) -> None:
    image_paths = sorted(image_directory.iterdir())
    stride = math.ceil(len(image_paths) / MAX_IMAGES)
    images = [read_image(path) for path in image_paths[::stride]]
    latencies = {}
    proposal_counts = {}
    for width, height in FRAME_SIZES:
        default_detector = Detector()
        frames = [cv2.resize(image, (width, height)) for image in images]
        frames.sort(key=partial(count_proposals, default_detector))
        median_frame = frames[len(frames) // 2]
        functions = load_peer_functions(peer_directory, median_frame)
        for model_path in (DEFAULT_MODEL_PATH, *model_paths):
            for backend in BACKENDS:
                detector = Detector(model_path, backend=backend)
                name = f"{model_path.stem} {detector.metadata.precision} {backend}"
                functions[name] = partial(detector, median_frame)
        functions["shipped, the frame with most looks"] = partial(default_detector, frames[-1])
        functions["shipped, every frame in turn"] = cycle_frames(default_detector, frames)
        size_name = f"{width}x{height}"
        proposal_counts[size_name] = [count_proposals(default_detector, frame) for frame in frames]
        latencies[size_name] = measure_latencies(functions)
    save_results("speed", {"median_ms": latencies, "looks": proposal_counts})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
