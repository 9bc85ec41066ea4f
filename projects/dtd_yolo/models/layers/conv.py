"""Convolution blocks that the backbones, necks and heads share."""

from mmcv.cnn import ConvModule
from torch import nn

LEAKY_RELU = {"type": "LeakyReLU", "negative_slope": 0.1}
RELU = {"type": "ReLU"}


def build_conv_module(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 1,
    stride: int = 1,
    groups: int = 1,
    act_cfg: dict | None = LEAKY_RELU,
) -> ConvModule:
    """Build convolution, batch norm and activation. The defaults give the paper's CBL."""
    module = ConvModule(
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding=(kernel_size - stride + 1) // 2,
        groups=groups,
        norm_cfg={"type": "BN"},
        act_cfg=act_cfg,
    )
    # Under batch norm, torch's small initial weights converge faster than mmcv's larger ones.
    module.conv.reset_parameters()
    return module


class ReorgConv(nn.Sequential):
    """Space-to-depth by 2, which discards no pixel, then a 3×3 CBL."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(nn.PixelUnshuffle(2), build_conv_module(4 * in_channels, out_channels, 3))
