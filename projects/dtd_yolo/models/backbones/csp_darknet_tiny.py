from collections.abc import Iterable, Sequence

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from dtd_yolo.models.backbones.base import StagedBackbone
from dtd_yolo.models.layers.conv import build_conv_module
from dtd_yolo.models.layers.plugins import InsertionPoint, add_plugins, list_stage_positions


class CSPBlock(nn.Module):
    """Returns its inner features, and its output at twice the channels and half the resolution."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = build_conv_module(channels, channels, 3)
        self.conv2 = build_conv_module(channels // 2, channels // 2, 3)
        self.conv3 = build_conv_module(channels // 2, channels // 2, 3)
        self.conv4 = build_conv_module(channels, channels)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        shortcut = self.conv1(features)
        branch = self.conv2(shortcut.chunk(2, 1)[1])
        inner = self.conv4(torch.cat([self.conv3(branch), branch], 1))
        return inner, functional.max_pool2d(torch.cat([shortcut, inner], 1), 2)


@MODELS.register_module()
class CSPDarknetTiny(StagedBackbone):
    """YOLOv4-tiny's backbone. Outputs 0 to 3 have strides 4 to 32 and 64 to 512 channels.

    The first CSP block counts as part of the stem, and the last convolution as the third stage.
    """

    def __init__(
        self,
        out_indices: Sequence[int] = (1, 2, 3),
        frozen_stages: int = -1,
        norm_eval: bool = False,
        plugins: Sequence[dict] | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(3, out_indices, frozen_stages, norm_eval, init_cfg)
        self.stem = nn.Sequential(build_conv_module(3, 32, 3, 2), build_conv_module(32, 64, 3, 2))
        blocks = [CSPBlock(channels) for channels in (64, 128, 256)]
        self.blocks = nn.ModuleList(blocks)
        self.out_conv = build_conv_module(512, 512, 3)
        stage_convs: list = [*(list(block.children()) for block in blocks[1:]), [self.out_conv]]
        positions = [
            list_stage_positions(InsertionPoint(convs[-1], convs[-1].out_channels), [convs])
            for convs in stage_convs
        ]
        add_plugins(plugins, positions)
        self.freeze_stages()

    def get_stage_modules(self) -> list[Iterable[nn.Module]]:
        return [[self.stem, self.blocks[0]], [self.blocks[1]], [self.blocks[2]], [self.out_conv]]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features = self.stem(images)
        levels = []
        for block in self.blocks:
            inner, features = block(features)
            levels.append(inner)
        levels.append(self.out_conv(features))
        return tuple(levels[index] for index in self.out_indices)
