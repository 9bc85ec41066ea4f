"""Writing an ONNX model, once it has been shown to agree with its checkpoint."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from dtd_yolo.data.loading import require_boxes
from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.export.graph import trace_model
from dtd_yolo.export.quantization import collect_calibration_frames, quantize_model
from dtd_yolo.export.validation import check_accuracy_drop, check_output_parity
from dtd_yolo.media.images import compute_fitted_size
from dtd_yolo.structures.model_metadata import METADATA_KEY, ModelMetadata
from dtd_yolo.torch_inference.pytorch_backend import TorchBackend
from dtd_yolo.utils.fileio import replace_atomically

# In AP points on val.
FLOAT_MAX_DROP = 0.2
INT8_MAX_DROP = 2.0


def export_onnx(
    checkpoint: Path,
    out: Path,
    data: AnnotatedDataset | None = None,
    int8: bool = False,
    max_drop: float | None = None,
    frame_size: tuple[int, int] | None = None,
    max_objects: int | None = None,
) -> dict[str, Any]:
    """Write `out` and return the measured errors. Past a tolerance, nothing is written.

    Args:
        data: AP on its val split is compared too, and may fall by `max_drop` points.
        int8: quantize the model, calibrating on `data`.
        frame_size: the graph takes only this (width, height), and all its shapes are static.
        max_objects: replaces the checkpoint's limit on objects in a frame.
    """
    reference = TorchBackend(checkpoint, max_objects)
    metadata = reference.metadata
    if frame_size:
        frame_size = compute_fitted_size(*frame_size, metadata.input_size)
        max_proposals = reference.model.get_max_predictions(static_shapes=True)
        metadata = replace(metadata, frame_size=frame_size, max_proposals=max_proposals)
    if max_drop is None:
        max_drop = INT8_MAX_DROP if int8 else FLOAT_MAX_DROP
    graph = trace_model(reference.model, frame_size)
    with replace_atomically(out) as temporary_path:
        _save_graph(graph, metadata, temporary_path)
        measurements = check_output_parity(reference, temporary_path, frame_size)
        if data is not None and int8:
            require_boxes(data)
            frames = collect_calibration_frames(data.get_fitting_samples(), metadata.input_size)
            graph = quantize_model(graph, frames)
            _save_graph(graph, replace(metadata, precision="int8"), temporary_path)
        if data is not None:
            measurements |= check_accuracy_drop(reference, temporary_path, data, max_drop)
    return measurements


def _save_graph(graph: onnx.ModelProto, metadata: ModelMetadata, path: Path) -> None:
    onnx.helper.set_model_props(graph, {METADATA_KEY: metadata.to_json()})
    onnx.save(graph, path)
