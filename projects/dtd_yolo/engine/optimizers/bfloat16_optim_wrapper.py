"""Mixed precision in bfloat16, on CPUs and GPUs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models import BaseRoIExtractor, BBoxHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.registry import OPTIM_WRAPPERS
from mmengine.optim import OptimWrapper
from mmengine.utils import apply_to
from torch import Tensor, nn


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _cast_to_float32(tensors: Any) -> Any:
    return apply_to(tensors, torch.is_tensor, Tensor.float)


def _keep_boxes_in_float32(model: nn.Module) -> None:
    """Cast the outputs of MMDetection's heads, which compute boxes and losses in their dtype."""
    for module in model.modules():
        if isinstance(module, BaseDenseHead | BBoxHead):
            module.register_forward_hook(lambda _, __, outputs: _cast_to_float32(outputs))
        if isinstance(module, BaseRoIExtractor):
            module.register_forward_pre_hook(lambda _, inputs: _cast_to_float32(inputs))


@OPTIM_WRAPPERS.register_module()
class Bfloat16OptimWrapper(OptimWrapper):
    """Mixed precision where the hardware has bfloat16, CPUs included; float32 elsewhere."""

    _has_hooks = False

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        if not self._has_hooks:
            _keep_boxes_in_float32(model)
            self._has_hooks = True
        device = next(model.parameters()).device
        autocast = torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))
        with super().optim_context(model), autocast:
            yield
