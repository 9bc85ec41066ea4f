"""DTD-Fast's backbone: plain convolutions, in channel counts that fill a CPU's vector units."""

from collections.abc import Sequence
from itertools import pairwise

from mmdet.registry import MODELS
from torch import nn

from dtd_yolo.models.backbones.base import StagedBackbone
from dtd_yolo.models.layers.conv import RELU, build_conv_module
from dtd_yolo.models.layers.plugins import InsertionPoint, add_plugins, list_stage_positions
from dtd_yolo.utils.errors import UserError


@MODELS.register_module()
class DenseBackbone(StagedBackbone):
    """A 4×4 stride-4 stem, equal to a reorg by 4 and a 1×1, then stages of 3×3 convolutions.

    Args:
        channels: the output channels of the stem, then of each stage.
        depths: the number of 3×3 convolutions after each stage's strided one.
    """

    def __init__(
        self,
        channels: Sequence[int],
        depths: Sequence[int],
        out_indices: Sequence[int] = (1, 2, 3),
        frozen_stages: int = -1,
        norm_eval: bool = False,
        plugins: Sequence[dict] | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        if len(channels) != len(depths) + 1:
            raise UserError(
                f"DenseBackbone: channels={channels} needs one more value than {depths=}"
            )
        super().__init__(len(depths), out_indices, frozen_stages, norm_eval, init_cfg)
        stages = []
        positions = []
        for (in_channels, out_channels), depth in zip(pairwise(channels), depths, strict=True):
            convs = [build_conv_module(in_channels, out_channels, 3, 2, act_cfg=RELU)]
            for _ in range(depth):
                convs.append(build_conv_module(out_channels, out_channels, 3, act_cfg=RELU))
            stages.append(nn.Sequential(*convs))
            output = InsertionPoint(stages[-1], out_channels)
            positions.append(list_stage_positions(output, [[conv] for conv in convs]))
        self.stem = build_conv_module(3, channels[0], 4, 4, act_cfg=RELU)
        self.stages = nn.ModuleList(stages)
        add_plugins(plugins, positions)
        self.freeze_stages()
