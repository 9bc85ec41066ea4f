"""Detect objects in frames, with any backend."""

from collections.abc import Iterable
from importlib import import_module
from os import PathLike
from pathlib import Path

import numpy as np

from dtd_yolo.inference.backends import BACKENDS, Backend, RawPredictions, get_default_backend_name
from dtd_yolo.media.images import check_size, fit_image, read_image
from dtd_yolo.structures.detections import Detections
from dtd_yolo.structures.postprocessing import (
    MAX_CANDIDATES,
    has_truncated_proposals,
    postprocess_predictions,
)
from dtd_yolo.utils.errors import UserError, create_missing_extra_error
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH, DEFAULT_MODEL_PATH

MIN_SCORE_THR = 0.001
FrameInput = np.ndarray | str | PathLike[str]


class Detector:
    """Detect objects in frames of any size. An instance is thread-safe.

    Args:
        model: an exported model, a checkpoint or a backend. The default is the shipped model.
        score_thr: the minimum score to report. The default is the model's, chosen on `val`.
        backend: "openvino" or "onnxruntime", for an exported model only. The default is the first
            of these that is installed.
        threads: CPU threads for one frame. The default is every core. For a checkpoint, this sets
            torch's thread count for the whole process.
        device: "cpu", "cuda" or "cuda:N". By default only a checkpoint runs on CUDA.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Backend | None = None,
        score_thr: float | None = None,
        backend: str | None = None,
        threads: int | None = None,
        device: str | None = None,
    ) -> None:
        if score_thr is not None and not MIN_SCORE_THR <= score_thr <= 1:
            raise UserError(
                f"the score threshold must be from {MIN_SCORE_THR} to 1, not {score_thr}"
            )
        if model is None or isinstance(model, str | PathLike):
            model = _open_model(model, backend, threads, device)
        self._backend = model
        self.metadata = model.metadata
        self.classes = tuple(self.metadata.classes)
        self.score_thr = score_thr or self.metadata.score_thr

    def with_threshold(self, score_thr: float) -> "Detector":
        """Return a detector that uses the same loaded model with another `score_thr`."""
        return Detector(self._backend, max(score_thr, MIN_SCORE_THR))

    def __call__(self, frame: FrameInput) -> Detections:
        """Detect objects in an (H, W, 3) BGR uint8 array, or in the image file at a path."""
        image = _load_frame(frame)
        model_input = self._preprocess_image(image)
        return self._build_detections(image, model_input, self._backend(model_input))

    def batch(self, frames: Iterable[FrameInput]) -> list[Detections]:
        """Detect objects in several frames. A GPU batches consecutive frames of the same size."""
        images = [_load_frame(frame) for frame in frames]
        model_inputs = [self._preprocess_image(image) for image in images]
        batch_predictions = self._backend.batch(model_inputs)
        return [
            self._build_detections(image, model_input, predictions)
            for image, model_input, predictions in zip(
                images, model_inputs, batch_predictions, strict=True
            )
        ]

    def _preprocess_image(self, image: np.ndarray) -> np.ndarray:
        """Resize `image` to the model's `input_size`, and check it against `frame_size`."""
        model_input = np.ascontiguousarray(fit_image(image, self.metadata.input_size))
        height, width = model_input.shape[:2]
        required_size = self.metadata.frame_size
        if required_size and tuple(required_size) != (width, height):
            raise UserError(
                f"this model was exported for frames of {required_size[0]}×{required_size[1]}"
                f" only, not {width}×{height}"
            )
        return model_input

    def _build_detections(
        self, image: np.ndarray, model_input: np.ndarray, predictions: RawPredictions
    ) -> Detections:
        """Postprocess the `predictions` for `model_input`, and scale their boxes to `image`."""
        raw_boxes, raw_scores = predictions
        input_height, input_width = model_input.shape[:2]
        max_detections = self.metadata.max_detections
        boxes, scores, class_ids = postprocess_predictions(
            raw_boxes,
            raw_scores,
            (input_width, input_height),
            self.score_thr,
            self.metadata.nms_iou,
            max_detections + 1,  # An extra detection shows that the limit was exceeded.
        )
        max_proposals = self.metadata.get_max_proposals(raw_scores.shape[1])
        is_truncated = (
            len(scores) > max_detections
            or int(np.count_nonzero(raw_scores >= self.score_thr)) > MAX_CANDIDATES
            or has_truncated_proposals(raw_scores, max_proposals, self.score_thr)
        )
        x_scale = image.shape[1] / input_width
        y_scale = image.shape[0] / input_height
        boxes *= [x_scale, y_scale, x_scale, y_scale]
        return Detections(boxes, scores, class_ids, self.classes, is_truncated)[:max_detections]


def _open_model(
    model: str | PathLike[str] | None, backend: str | None, threads: int | None, device: str | None
) -> Backend:
    is_cpu = device in (None, "cpu")
    path = Path(model or (DEFAULT_MODEL_PATH if is_cpu else DEFAULT_CHECKPOINT_PATH))
    if not path.is_file():
        raise UserError(f"{path}: no such model file")
    if path.suffix == ".pth":
        if backend is not None:
            raise UserError(f"{path}: a checkpoint runs in PyTorch; {backend} needs an .onnx file")
        # The import is dynamic, because this layer must work without torch.
        try:
            return import_module("dtd_yolo.torch_inference").open_checkpoint(path, device, threads)
        except ModuleNotFoundError as error:
            raise create_missing_extra_error(error) from None
    if not is_cpu:
        raise UserError(f"{path}: an exported model runs on the CPU; for {device}, use its .pth")
    backend = backend or get_default_backend_name()
    if backend not in BACKENDS:
        raise UserError(
            f"the backend {backend!r} is unknown or not installed;"
            f" choose from {', '.join(BACKENDS)}"
        )
    return BACKENDS[backend](path, threads)


def _load_frame(frame: FrameInput) -> np.ndarray:
    """Read `frame` if it is a path, and validate its type and size."""
    if isinstance(frame, str | PathLike):
        frame = read_image(Path(frame))
    if not isinstance(frame, np.ndarray):
        raise UserError(f"a frame must be an array or a path, not {type(frame).__name__}")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise UserError(f"a frame must be (H, W, 3) uint8 BGR, not {frame.shape} {frame.dtype}")
    check_size(frame.shape[1], frame.shape[0], "frame")
    return frame
