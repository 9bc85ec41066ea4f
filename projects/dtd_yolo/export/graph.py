"""Tracing a model, with its input handling and decoding, into ONNX."""

import copy
import io
import warnings
from collections.abc import Callable
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from dtd_yolo.export.shuffle_elimination import eliminate_shuffles
from dtd_yolo.export.stem_folding import fold_input_layout, merge_reorg_convs
from dtd_yolo.models import DTDDetector
from dtd_yolo.models.data_preprocessors.frame_preprocessor import PIXEL_RANGE, compute_padding
from dtd_yolo.models.layers.fusion import fuse_batch_norm
from dtd_yolo.torch_inference.static_model import StaticShapeModel
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console

OPSET = 17
# The (width, height) for tracing and for checking an optimization. Both sides need padding.
EXAMPLE_SIZE = (150, 100)
# On the dense head's logits.
OPTIMIZATION_TOLERANCE = 1e-3


class OnnxExportWrapper(nn.Module):
    """(1, H, W, 3) uint8 BGR to (1, 4, N) boxes and (1, C, N) scores.

    Attributes:
        packed_pixels: how many adjacent pixels the first convolution reads as channels, in
            0..255; None if it is unchanged.
    """

    def __init__(self, model: DTDDetector) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).eval().to(memory_format=torch.contiguous_format)
        self.packed_pixels: int | None = None
        fuse_batch_norm(self.model)

    def preprocess_frame(self, frame: Tensor) -> Tensor:
        divisor = self.model.data_preprocessor.pad_size_divisor
        packing = self.packed_pixels or 1
        if packing > 1:
            frame = functional.pad(frame, (0, 0, 0, compute_padding(frame.shape[2], packing)))
            frame = frame.reshape(1, frame.shape[1], -1, 3 * packing)
        bottom = compute_padding(frame.shape[1], divisor)
        right = compute_padding(frame.shape[2], divisor // packing)
        # Directly before a convolution, padding is merged into it and needs no copy.
        inputs = functional.pad(frame.float().permute(0, 3, 1, 2), (0, right, 0, bottom))
        return inputs if self.packed_pixels else inputs / PIXEL_RANGE

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.predict_raw(self.preprocess_frame(frame), frame)


def _fold_stem(wrapper: OnnxExportWrapper) -> None:
    merge_reorg_convs(wrapper.model)
    wrapper.packed_pixels = fold_input_layout(wrapper.model.backbone)


def _eliminate_shuffles(wrapper: OnnxExportWrapper) -> None:
    model = wrapper.model
    eliminate_shuffles(
        [model.backbone, *([model.neck] if model.with_neck else []), model.bbox_head]
    )


OPTIMIZATIONS: dict[str, Callable[[OnnxExportWrapper], None]] = {
    "stem folding": _fold_stem,
    "shuffle elimination": _eliminate_shuffles,
}


def _compute_dense_logits(wrapper: OnnxExportWrapper, frame: Tensor) -> Tensor:
    features = wrapper.model.extract_feat(wrapper.preprocess_frame(frame))
    return torch.cat([pred_map.flatten() for pred_map in wrapper.model.bbox_head(features)[0]])


@torch.no_grad()
def build_optimized_wrapper(model: DTDDetector) -> OnnxExportWrapper:
    """Apply each optimization that leaves the outputs unchanged. A custom module may break one."""
    width, height = EXAMPLE_SIZE
    generator = torch.Generator().manual_seed(0)
    frame = torch.randint(256, (1, height, width, 3), generator=generator, dtype=torch.uint8)
    wrapper = OnnxExportWrapper(model)
    expected = _compute_dense_logits(wrapper, frame)
    for name, optimize in OPTIMIZATIONS.items():
        candidate = copy.deepcopy(wrapper)
        try:
            optimize(candidate)
            torch.testing.assert_close(
                _compute_dense_logits(candidate, frame),
                expected,
                rtol=OPTIMIZATION_TOLERANCE,
                atol=OPTIMIZATION_TOLERANCE,
            )
        except Exception:  # A custom module can raise anything on input that it does not expect.
            console.print(f"Skipping {name}, which does not apply to this network")
        else:
            wrapper = candidate
    return wrapper


def convert_to_onnx(module: nn.Module, example: Tensor, **export_options: Any) -> bytes:
    buffer: Any = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                module, (example,), buffer, opset_version=OPSET, dynamo=False, **export_options
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"the model cannot be converted to ONNX opset {OPSET}: {reason}") from None
    return buffer.getvalue()


def trace_model(model: DTDDetector, frame_size: tuple[int, int] | None = None) -> onnx.ModelProto:
    """Return the model's graph. With a (width, height), all of its shapes are static."""
    width, height = frame_size or EXAMPLE_SIZE
    dynamic_axes = {"frame": {1: "height", 2: "width"}, "boxes": {2: "n"}, "scores": {2: "n"}}
    wrapper = StaticShapeModel(model) if frame_size else build_optimized_wrapper(model)
    serialized = convert_to_onnx(
        wrapper.eval(),
        torch.zeros(1, height, width, 3, dtype=torch.uint8),
        input_names=["frame"],
        output_names=["boxes", "scores"],
        dynamic_axes=None if frame_size else dynamic_axes,
    )
    return onnx.load_from_string(serialized)
