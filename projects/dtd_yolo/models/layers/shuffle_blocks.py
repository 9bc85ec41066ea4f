"""ShuffleNetV2's units."""

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn

from dtd_yolo.models.layers.conv import RELU, build_conv_module


def interleave_channels(first: Tensor, second: Tensor) -> Tensor:
    """Concatenate and channel-shuffle in one copy. The result is channels-last."""
    pairs = torch.stack([first.permute(0, 2, 3, 1), second.permute(0, 2, 3, 1)], -1)
    return pairs.flatten(3).permute(0, 3, 1, 2)  # (B, H, W, C, 2) -> (B, 2C, H, W)


def _build_separable_conv(in_channels: int, out_channels: int, stride: int) -> list[ConvModule]:
    return [
        build_conv_module(in_channels, in_channels, 3, stride, groups=in_channels, act_cfg=None),
        build_conv_module(in_channels, out_channels, act_cfg=RELU),
    ]


def _build_branch(in_channels: int, out_channels: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        build_conv_module(in_channels, out_channels, act_cfg=RELU),
        *_build_separable_conv(out_channels, out_channels, stride),
    )


class ShuffleUnit(nn.Module):
    """A block that ends in a channel shuffle. Export replaces `merge_branches`."""

    branch: nn.Sequential
    merge_branches = staticmethod(interleave_channels)


class ShuffleDownsampleBlock(ShuffleUnit):
    """ShuffleNetV2's stride-2 unit: the paper's Block A."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.shortcut = nn.Sequential(*_build_separable_conv(in_channels, out_channels // 2, 2))
        self.branch = _build_branch(in_channels, out_channels // 2, 2)

    def forward(self, features: Tensor) -> Tensor:
        return self.merge_branches(self.shortcut(features), self.branch(features))


class ShuffleBlock(ShuffleUnit):
    """ShuffleNetV2's stride-1 unit: the paper's Block B."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = _build_branch(channels // 2, channels // 2, 1)

    def forward(self, features: Tensor) -> Tensor:
        identity, branch_input = features.chunk(2, 1)
        branch_input = branch_input.contiguous(memory_format=torch.channels_last)
        return self.merge_branches(identity, self.branch(branch_input))
