"""Removing channel shuffles and splits from the exported graph.

A shuffle block reads half of its input's channels. So the layer before a shuffle is evaluated
lazily, for only the channels that a consumer requests, whose weights are permuted to match.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmengine.utils import apply_to
from torch import Tensor, nn
from torch.nn import functional

from dtd_yolo.export.lazy_channels import LazyChannels, ReorgSource
from dtd_yolo.models import DTDHead, DTDNeck
from dtd_yolo.models.layers.plugins import has_plugins
from dtd_yolo.models.layers.prediction_layers import PredictionLayers
from dtd_yolo.models.layers.shuffle_blocks import ShuffleBlock, ShuffleDownsampleBlock
from dtd_yolo.models.necks.dtd_neck import TopDownBlock


class LazyReorg(nn.Module):
    """Replaces `PixelUnshuffle(2)`."""

    def forward(self, features: Tensor | LazyChannels) -> LazyChannels:
        inputs = LazyChannels.from_features(features)
        return LazyChannels.from_source(ReorgSource(inputs), 4 * len(inputs.origins))


class LazyPointwise(nn.Module):
    """Replaces the 1×1 convolution and activation that end a shuffle unit's branch."""

    def __init__(self, conv_module: Any) -> None:
        super().__init__()
        self.conv = conv_module.conv
        self.activate = conv_module.activate

    def forward(self, features: Tensor | LazyChannels) -> LazyChannels:
        gathered, order = LazyChannels.from_features(features).gather_channels()

        def compute_channels(indices: tuple[int, ...]) -> Tensor:
            rows = torch.tensor(indices)
            weight = self.conv.weight.index_select(0, rows).index_select(1, order)
            bias = self.conv.bias.index_select(0, rows)
            return self.activate(functional.conv2d(gathered, weight, bias))

        return LazyChannels.from_source(cache(compute_channels), self.conv.out_channels)


# Both lists hold exact types, since a subclass may have another `forward`.
SHUFFLE_TYPES = (ShuffleBlock, ShuffleDownsampleBlock)
LAZY_INPUT_TYPES = (
    *SHUFFLE_TYPES,
    ConvModule,
    DTDHead,
    DTDNeck,
    LazyPointwise,
    LazyReorg,
    PredictionLayers,
    TopDownBlock,
    nn.Conv2d,
    nn.Identity,
    nn.Sequential,
)


def _materialize_inputs(_: nn.Module, args: tuple) -> tuple:
    return apply_to(args, lambda value: isinstance(value, LazyChannels), LazyChannels.to_tensor)


def eliminate_shuffles(networks: Sequence[nn.Module]) -> None:
    """Rewrite consecutive `networks`, whose batch norm is fused, in place.

    Any module that is not known to accept `LazyChannels`, such as a plugin, receives tensors.
    """
    root = nn.ModuleList(networks)
    units: list[Any] = [module for module in root.modules() if type(module) in SHUFFLE_TYPES]
    if not units:
        return
    for unit in units:
        unit.merge_branches = LazyChannels.interleave
        for branch in unit.children():
            if not has_plugins(branch[-1]):
                branch[-1] = LazyPointwise(branch[-1])
    for module in list(root.modules()):
        if type(module) is TopDownBlock and isinstance(module.lateral, nn.PixelUnshuffle):
            module.lateral = LazyReorg()
    for module in root.modules():
        if type(module) not in LAZY_INPUT_TYPES:
            module.register_forward_pre_hook(_materialize_inputs)
