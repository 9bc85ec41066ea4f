"""Exact rewrites of a network's first convolution."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from dtd_yolo.models.data_preprocessors.frame_preprocessor import PIXEL_RANGE
from dtd_yolo.models.layers.conv import ReorgConv


@torch.no_grad()
def merge_reorg_convs(model: nn.Module) -> None:
    """Replace each space-to-depth and its 3×3 by one 6×6 convolution at stride 2."""
    for name, module in list(model.named_modules()):
        if type(module) is ReorgConv:
            block: Any = module[1]
            conv = block.conv
            block.conv = nn.Conv2d(conv.in_channels // 4, conv.out_channels, 6, 2, 2)
            block.conv.weight = nn.Parameter(functional.pixel_shuffle(conv.weight, 2))
            block.conv.bias = conv.bias
            model.set_submodule(name, block)


@torch.no_grad()
def fold_input_layout(backbone: nn.Module) -> int:
    """Make the first convolution read values in 0..255, laid out as (H, W / k, 3k). Return k.

    k is the convolution's stride if its kernel and padding allow, and otherwise 1. Three channels
    leave most of a vector unit idle, and this view of the frame needs no copy.
    """
    conv = next(module for module in backbone.modules() if isinstance(module, nn.Conv2d))
    conv.weight /= PIXEL_RANGE
    kernel_height, kernel_width = conv.kernel_size
    y_stride, x_stride = conv.stride
    y_padding, x_padding = map(int, conv.padding)
    if kernel_width % x_stride or x_padding % x_stride:
        return 1
    # (out, color, row, group, column) -> (out, column and color, row, group)
    weight = conv.weight.unflatten(3, (-1, x_stride)).permute(0, 4, 1, 2, 3).flatten(1, 2)
    conv.weight = nn.Parameter(weight.contiguous())
    conv.kernel_size = (kernel_height, kernel_width // x_stride)
    conv.stride = (y_stride, 1)
    conv.padding = (y_padding, x_padding // x_stride)
    return x_stride
