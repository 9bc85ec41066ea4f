"""Counting a model's parameters and floating-point operations."""

import copy
import math
from functools import partial
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.analysis import FlopAnalyzer, parameter_count

from dtd_yolo.media.images import check_size
from dtd_yolo.models.data_preprocessors.frame_preprocessor import normalize_and_pad
from dtd_yolo.models.weights import build_model

# The coarsest stride of most backbones, which a config may leave to its pipeline to pad to.
MIN_PAD_SIZE_DIVISOR = 32


def count_flops(model_cfg: dict, height: int, width: int, device: Any = "cpu") -> dict[str, Any]:
    """Return the complexity of an untrained model on one padded frame."""
    check_size(width, height, "--shape")
    model = build_model(model_cfg).eval().to(device)
    divisor = math.lcm(
        MIN_PAD_SIZE_DIVISOR, getattr(model.data_preprocessor, "pad_size_divisor", 1)
    )
    frames = torch.zeros(1, height, width, 3, device=device)
    return compute_complexity(model, normalize_and_pad(frames, divisor))


def compute_complexity(model: Any, inputs: torch.Tensor) -> dict[str, Any]:
    """Return `params`, `gmacs`, `gflops` (2 × `gmacs`) and the input's `shape`."""
    shape = list(inputs.shape[2:])
    model = copy.deepcopy(model)
    # MMDetection's two-stage detectors read the frame's size from their samples.
    sample = DetDataSample(metainfo={"img_shape": shape, "batch_input_shape": shape})
    model.forward = partial(model.forward, data_samples=[sample])
    analysis = FlopAnalyzer(model, inputs)
    analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
    with torch.no_grad():
        gmacs = float(analysis.total()) / 1e9
    params = parameter_count(model)[""]
    return {"params": params, "gflops": 2 * gmacs, "gmacs": gmacs, "shape": shape}
