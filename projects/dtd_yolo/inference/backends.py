"""Execute an exported graph with OpenVINO or ONNX Runtime."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from dtd_yolo.inference.telemetry import disable_telemetry
from dtd_yolo.structures.model_metadata import METADATA_KEY, ModelMetadata
from dtd_yolo.utils.concurrency import get_cpu_count
from dtd_yolo.utils.errors import UserError

MAX_COMPILED_MODELS = 8
RawPredictions = tuple[np.ndarray, np.ndarray]
# The runtimes' bindings initialize C++ statics on first use, and release the GIL meanwhile. Two
# threads that do so together deadlock, so loading, compiling and first inferences hold this lock.
_INITIALIZATION_LOCK = threading.RLock()


class Backend(Protocol):
    """Run a model on frames. Implementations are thread-safe."""

    metadata: ModelMetadata

    def __call__(self, frame: np.ndarray) -> RawPredictions:
        """Return (4, N) boxes and (C, N) scores for a BGR frame.

        The arrays are valid until this thread's next call.
        """
        ...

    def batch(self, frames: Sequence[np.ndarray]) -> Iterable[RawPredictions]:
        """Yield each frame's predictions, which are valid until the next are requested."""
        return map(self, frames)


@cache
def get_openvino_core() -> Any:
    """Return the process-wide `Core`. After a `Core` is freed, a signal can crash Python."""
    disable_telemetry()
    import openvino

    return openvino.Core()


def compile_for_latency(model: Any, threads: int | None = None) -> Any:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        # By default, newer CPUs would use bfloat16, which moves boxes by whole pixels.
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads or 0,
        # A pinned thread stalls whenever the video decoder is scheduled on its core.
        "ENABLE_CPU_PINNING": False,
    }
    return get_openvino_core().compile_model(model, "CPU", settings)


class _NativeBackend(Backend):
    """Complete the first inference before any other runs concurrently."""

    _is_initialized = False

    def __call__(self, frame: np.ndarray) -> RawPredictions:
        if self._is_initialized:
            return self._infer(frame)
        with _INITIALIZATION_LOCK:
            outputs = self._infer(frame)
        self._is_initialized = True
        return outputs

    def _infer(self, frame: np.ndarray) -> RawPredictions:
        raise NotImplementedError


class OpenVinoBackend(_NativeBackend):
    """Compile the graph for each frame size, because static shapes run much faster."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        metadata_key = ["framework", METADATA_KEY]
        with _INITIALIZATION_LOCK:
            try:
                model = get_openvino_core().read_model(path.read_bytes())
            except RuntimeError:
                raise UserError(f"{path}: damaged, or not an ONNX file") from None
            has_metadata = model.has_rt_info(metadata_key)
            metadata_json = model.get_rt_info(metadata_key).astype(str) if has_metadata else None
        self.metadata = ModelMetadata.from_json(metadata_json, path)
        self._model = model
        self._threads = threads
        self._get_compiled_model = lru_cache(MAX_COMPILED_MODELS)(self._compile_model)

    def _compile_model(self, shape: tuple[int, ...]) -> tuple[Any, threading.local]:
        model = self._model.clone()
        model.reshape([1, *shape])
        return compile_for_latency(model, self._threads), threading.local()

    def _infer(self, frame: np.ndarray) -> RawPredictions:
        with _INITIALIZATION_LOCK:
            compiled_model, thread_state = self._get_compiled_model(frame.shape)
            if not hasattr(thread_state, "request"):
                thread_state.request = compiled_model.create_infer_request()
        outputs = thread_state.request.infer(frame[None], share_inputs=True, share_outputs=True)
        boxes = outputs[0]
        scores = outputs[1]
        return boxes[0], scores[0]


class OnnxRuntimeBackend(_NativeBackend):
    """Run one dynamic-shape session for every frame size."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        disable_telemetry()
        import onnxruntime

        with _INITIALIZATION_LOCK:
            options = onnxruntime.SessionOptions()
            # With its default of 0, it pins a thread to every core, even outside the affinity mask.
            options.intra_op_num_threads = threads or get_cpu_count()
            try:
                self._session = onnxruntime.InferenceSession(
                    path.read_bytes(), options, providers=["CPUExecutionProvider"]
                )
            except Exception:  # Its errors have no narrower base class.
                raise UserError(f"{path}: damaged, or not an ONNX file") from None
            metadata = self._session.get_modelmeta().custom_metadata_map
        self.metadata = ModelMetadata.from_json(metadata.get(METADATA_KEY), path)

    def _infer(self, frame: np.ndarray) -> RawPredictions:
        boxes, scores = self._session.run(None, {"frame": frame[None]})
        return boxes[0], scores[0]


# The installed runtimes, fastest first. OpenVINO is a requirement on x86-64 Linux and Windows only.
BACKENDS: dict[str, Callable[[Path, int | None], Backend]] = {
    name: backend
    for name, backend in (("openvino", OpenVinoBackend), ("onnxruntime", OnnxRuntimeBackend))
    if find_spec(name)
}


def get_default_backend_name() -> str:
    return next(iter(BACKENDS), "onnxruntime")
