"""Quantizing the convolutions of an exported graph. Box decoding stays in float."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from dtd_yolo.data.structures import Sample
from dtd_yolo.export.quantized_graph import QuantizedGraph, find_first_convolution, has_folded_stem
from dtd_yolo.inference.telemetry import disable_telemetry
from dtd_yolo.media.images import fit_image, read_image

NUM_CALIBRATION_FRAMES = 200
CALIBRATION_CROP_SIZE = 384


def collect_calibration_frames(
    samples: Sequence[Sample], input_size: tuple[int, int] | None
) -> Iterator[np.ndarray]:
    """Yield crops around annotated objects, from each data directory in rotation."""
    rng = np.random.default_rng(0)
    samples_by_directory = [
        [sample for sample in samples if sample.dataset_index == source]
        for source in sorted({sample.dataset_index for sample in samples})
    ]
    for index in range(min(NUM_CALIBRATION_FRAMES, len(samples))):
        directory_samples = samples_by_directory[index % len(samples_by_directory)]
        sample = directory_samples[rng.integers(len(directory_samples))]
        image = fit_image(read_image(sample.path), input_size)
        corner = sample.boxes[0, :2] * image.shape[1] / sample.size[0] if len(sample.boxes) else 0
        left, top = np.broadcast_to(corner - CALIBRATION_CROP_SIZE / 3, 2).clip(0).astype(int)
        yield image[top : top + CALIBRATION_CROP_SIZE, left : left + CALIBRATION_CROP_SIZE]


def _select_feature_nodes(graph: onnx.GraphProto) -> list[str]:
    """Return the names of the convolutions, and of the sums, resizes and pools between them."""
    convolution_inputs: set[str] = set()
    names = []
    for node in reversed(graph.node):
        if node.op_type == "Conv" or (
            node.output[0] in convolution_inputs
            and node.op_type in ("Add", "Resize", "MaxPool", "Relu")
        ):
            convolution_inputs.update(node.input)
            if node.op_type != "Relu":
                names.append(node.name)
    return names


def quantize_model(model: onnx.ModelProto, frames: Iterator[np.ndarray]) -> onnx.ModelProto:
    disable_telemetry()
    from onnxruntime import quantization

    class FrameReader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(({"frame": np.ascontiguousarray(frame[None])} for frame in frames), None)

    stem_input_name, stem_weight_name = find_first_convolution(model.graph).input[:2]
    is_stem_folded = has_folded_stem(model.graph)
    identity = {"scale": np.array(1, np.float32), "zero_point": np.array(0, np.uint8)}
    logging.disable(logging.WARNING)  # It advises preprocessing that tracing has already done.
    try:
        with TemporaryDirectory() as directory:
            float_path = Path(directory, "float.onnx")
            int8_path = Path(directory, "int8.onnx")
            onnx.save(model, float_path)
            quantization.quantize_static(
                float_path,
                int8_path,
                FrameReader(),
                nodes_to_quantize=_select_feature_nodes(model.graph),
                per_channel=True,
                # 7-bit weights: without VNNI, products of full 8-bit values overflow.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                extra_options={
                    "OpTypesToExcludeOutputQuantization": ["Conv", "Add"],
                    "ForceQuantizeNoInputCheck": True,
                    # Take ranges from typical frames, not from the most extreme one.
                    "CalibMovingAverage": True,
                    "TensorQuantOverrides": {stem_input_name: [identity]} if is_stem_folded else {},
                },
            )
            quantized_model = onnx.load(int8_path)
    finally:
        logging.disable(logging.NOTSET)
    graph = QuantizedGraph(quantized_model.graph)
    if is_stem_folded:
        initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        graph.requantize_stem(onnx.numpy_helper.to_array(initializers[stem_weight_name]))
        graph.remove_input_quantization()
    graph.quantize_upsampling()
    graph.compact_graph()
    return quantized_model
