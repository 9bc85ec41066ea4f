from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from dtd_yolo.models.layers.conv import build_conv_module
from dtd_yolo.models.layers.shuffle_blocks import ShuffleBlock
from dtd_yolo.utils.errors import UserError


class TopDownBlock(nn.Module):
    """Reduces and upsamples the coarser level, concatenates a lateral, and fuses the two."""

    def __init__(self, upsample: nn.Sequential, lateral: nn.Module, fuse: nn.Sequential) -> None:
        super().__init__()
        self.upsample = upsample
        self.lateral = lateral
        self.fuse = fuse

    def forward(self, coarse_features: Tensor, lateral: Tensor) -> Tensor:
        return self.fuse(torch.cat([self.upsample(coarse_features), self.lateral(lateral)], 1))


@MODELS.register_module()
class DTDNeck(BaseModule):
    """The top-down neck of every row in the paper's ablation. Lists run from fine to coarse.

    Args:
        in_channels: one for each level: the laterals, then the top.
        top_channels: the output channels of the 1×1 on the top level.
        reduce_channels: for each lateral, the channels of the 1×1 before upsampling to it.
        fuse_channels: for each lateral, the channels of a 3×3 after concatenation; None for none.
        upsample: "nearest", or "subpixel" for depth-to-space.
        lateral: "plain", or "reorg" for space-to-depth of an input at half the level's stride.
        shuffle_blocks: the number of Block B after each concatenation.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        top_channels: int,
        reduce_channels: Sequence[int],
        fuse_channels: Sequence[int] | None = None,
        upsample: str = "nearest",
        lateral: str = "plain",
        shuffle_blocks: int = 0,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if upsample not in ("nearest", "subpixel"):
            raise UserError(f"DTDNeck: upsample must be 'nearest' or 'subpixel', not {upsample!r}")
        if lateral not in ("plain", "reorg"):
            raise UserError(f"DTDNeck: lateral must be 'plain' or 'reorg', not {lateral!r}")
        for name, values in (
            ("reduce_channels", reduce_channels),
            ("fuse_channels", fuse_channels),
        ):
            if values is not None and len(values) != len(in_channels) - 1:
                raise UserError(
                    f"DTDNeck: {name}={values} needs one value less than {in_channels=}"
                )
        is_subpixel = upsample == "subpixel"
        is_reorg = lateral == "reorg"
        self.top_conv = build_conv_module(in_channels[-1], top_channels)
        self.top_down_blocks = nn.ModuleList()
        channels = top_channels
        for level in reversed(range(len(in_channels) - 1)):
            reduced = reduce_channels[level]
            upsample_layer = nn.PixelShuffle(2) if is_subpixel else nn.Upsample(scale_factor=2)
            top_down_path = nn.Sequential(build_conv_module(channels, reduced), upsample_layer)
            channels = reduced // 4 if is_subpixel else reduced
            channels += 4 * in_channels[level] if is_reorg else in_channels[level]
            fuse = nn.Sequential(*(ShuffleBlock(channels) for _ in range(shuffle_blocks)))
            if fuse_channels:
                fuse.append(build_conv_module(channels, fuse_channels[level], 3))
                channels = fuse_channels[level]
            lateral_path = nn.PixelUnshuffle(2) if is_reorg else nn.Identity()
            self.top_down_blocks.append(TopDownBlock(top_down_path, lateral_path, fuse))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        levels = [self.top_conv(features[-1])]
        for block, lateral in zip(self.top_down_blocks, reversed(features[:-1]), strict=True):
            levels.insert(0, block(levels[0], lateral))
        return tuple(levels)
