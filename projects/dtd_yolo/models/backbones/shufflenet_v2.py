from collections.abc import Sequence
from itertools import pairwise

from mmdet.registry import MODELS
from torch import nn

from dtd_yolo.models.backbones.base import StagedBackbone
from dtd_yolo.models.layers.conv import ReorgConv, build_conv_module
from dtd_yolo.models.layers.plugins import InsertionPoint, add_plugins, list_stage_positions
from dtd_yolo.models.layers.shuffle_blocks import ShuffleBlock, ShuffleDownsampleBlock
from dtd_yolo.utils.errors import UserError

CHANNELS = (24, 48, 96, 192)
NUM_STAGES = len(CHANNELS) - 1


@MODELS.register_module()
class DTDShuffleNetV2(StagedBackbone):
    """ShuffleNetV2 0.5×. Outputs 0 to 3 have strides 4 to 32 and 24, 48, 96 and 192 channels.

    Args:
        reorg_stem: begin with the paper's reorg and 3×3, instead of a strided 3×3.
        stage_blocks: the number of Block B after each stage's Block A.
    """

    def __init__(
        self,
        reorg_stem: bool = False,
        stage_blocks: Sequence[int] = (3, 7, 3),
        out_indices: Sequence[int] = (1, 2, 3),
        frozen_stages: int = -1,
        norm_eval: bool = False,
        plugins: Sequence[dict] | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        if len(stage_blocks) != NUM_STAGES:
            raise UserError(f"DTDShuffleNetV2: {stage_blocks=} needs {NUM_STAGES} values")
        super().__init__(NUM_STAGES, out_indices, frozen_stages, norm_eval, init_cfg)
        conv = ReorgConv(3, CHANNELS[0]) if reorg_stem else build_conv_module(3, CHANNELS[0], 3, 2)
        self.stem = nn.Sequential(conv, nn.MaxPool2d(3, 2, 1))
        self.stages = nn.ModuleList()
        positions = []
        for (in_channels, out_channels), num_blocks in zip(
            pairwise(CHANNELS), stage_blocks, strict=True
        ):
            blocks: list = [ShuffleDownsampleBlock(in_channels, out_channels)]
            blocks += [ShuffleBlock(out_channels) for _ in range(num_blocks)]
            self.stages.append(nn.Sequential(*blocks))
            output = InsertionPoint(self.stages[-1], out_channels)
            positions.append(list_stage_positions(output, [block.branch for block in blocks]))
        add_plugins(plugins, positions)
        self.freeze_stages()
