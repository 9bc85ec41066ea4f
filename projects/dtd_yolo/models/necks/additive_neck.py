from collections.abc import Sequence
from itertools import pairwise

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional

from dtd_yolo.models.layers.conv import RELU, build_conv_module
from dtd_yolo.utils.errors import UserError


@MODELS.register_module()
class AdditiveNeck(BaseModule):
    """An FPN that adds each level to the next finer one. Channel counts stay unchanged.

    Args:
        kernel_sizes: for each level but the coarsest, of the convolution after the sum.
    """

    def __init__(
        self, in_channels: Sequence[int], kernel_sizes: Sequence[int], init_cfg: dict | None = None
    ) -> None:
        super().__init__(init_cfg)
        if len(kernel_sizes) != len(in_channels) - 1:
            raise UserError(
                f"AdditiveNeck: {kernel_sizes=} needs one value less than {in_channels=}"
            )
        self.reduce_convs = nn.ModuleList(
            build_conv_module(coarse_channels, fine_channels, act_cfg=RELU)
            for fine_channels, coarse_channels in pairwise(in_channels)
        )
        self.fpn_convs = nn.ModuleList(
            build_conv_module(channels, channels, kernel_size, act_cfg=RELU)
            for channels, kernel_size in zip(in_channels[:-1], kernel_sizes, strict=True)
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        levels = [features[-1]]
        for level in reversed(range(len(self.fpn_convs))):
            upsampled = functional.interpolate(self.reduce_convs[level](levels[0]), scale_factor=2)
            levels.insert(0, self.fpn_convs[level](features[level] + upsampled))
        return tuple(levels)
