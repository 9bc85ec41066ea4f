"""A replacement for `mmcv._ext`, which mmcv-lite lacks, with the common ops from torchvision."""

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch import Tensor
from torchvision import ops

AVERAGE_POOLING = 1


def _make_unsupported_op(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def raise_unsupported(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"the op {name} needs the full, compiled mmcv")

    return raise_unsupported


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    offset_boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
    return ops.nms(offset_boxes, scores.float(), iou_threshold)


def _compute_roi_align(features: Tensor, rois: Tensor, settings: dict[str, Any]) -> Tensor:
    if settings.pop("pool_mode") != AVERAGE_POOLING:
        _make_unsupported_op("roi_align with max pooling")()
    size = settings.pop("aligned_height"), settings.pop("aligned_width")
    return ops.roi_align(features, rois, size, **settings)


def roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *argmax: Tensor, **settings: Any
) -> None:
    output.copy_(_compute_roi_align(features, rois, settings))


def roi_align_backward(
    grad_output: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, grad_input: Tensor, **settings: Any
) -> None:
    # The op is linear, so its gradient is the same at any input.
    _, gradient = torch.autograd.functional.vjp(
        lambda features: _compute_roi_align(features, rois, settings), grad_input, grad_output
    )
    grad_input.copy_(gradient)


def _compute_focal_loss(
    logits: Tensor, labels: Tensor, weight: Tensor, **settings: float
) -> Tensor:
    targets = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    loss = ops.sigmoid_focal_loss(logits, targets.to(logits.dtype), **settings)
    return loss * weight[labels, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, **settings: float
) -> None:
    output.copy_(_compute_focal_loss(logits, labels, weight, **settings))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_input: Tensor, **settings: float
) -> None:
    _, gradient = torch.autograd.functional.vjp(
        lambda values: _compute_focal_loss(values, labels, weight, **settings).sum(), logits
    )
    grad_input.copy_(gradient)


def install() -> None:
    """Supply `mmcv._ext`, unless the compiled extension can be loaded."""
    name = "mmcv._ext"
    # An extension that was compiled for another torch or CUDA fails in any of these ways.
    with suppress(ImportError, OSError, RuntimeError):
        import_module(name)
        return
    module = ModuleType(name)
    vars(module).update(
        __spec__=ModuleSpec(name, None),
        __getattr__=_make_unsupported_op,
        nms=nms,
        roi_align_forward=roi_align_forward,
        roi_align_backward=roi_align_backward,
        sigmoid_focal_loss_forward=sigmoid_focal_loss_forward,
        sigmoid_focal_loss_backward=sigmoid_focal_loss_backward,
        get_compiler_version=lambda: "none",
        get_compiling_cuda_version=lambda: "none",
    )
    sys.modules[name] = module
