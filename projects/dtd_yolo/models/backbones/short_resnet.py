from collections.abc import Sequence
from typing import Any, ClassVar

from mmdet.models import ResNet
from mmdet.models.backbones.resnet import BasicBlock
from mmdet.registry import MODELS

from dtd_yolo.models.layers.plugins import AFTER_STAGE, InsertionPoint, add_plugins
from dtd_yolo.utils.errors import UserError


@MODELS.register_module()
class ShortResNet(ResNet):
    """ResNet-18 up to stride 16 and 256 channels, with the same parameter names.

    Args:
        depth: 8, 12 or 14, for (1, 1, 1), (2, 2, 1) or (2, 2, 2) blocks in the three stages.
        kwargs: further arguments of MMDetection's `ResNet`, such as `frozen_stages`.
    """

    arch_settings: ClassVar = {
        8: (BasicBlock, (1, 1, 1)),
        12: (BasicBlock, (2, 2, 1)),
        14: (BasicBlock, (2, 2, 2)),
    }

    def __init__(
        self,
        depth: int = 12,
        norm_eval: bool = False,
        plugins: Sequence[dict] | None = None,
        **kwargs: Any,
    ) -> None:
        if depth not in self.arch_settings:
            raise UserError(f"ShortResNet: depth must be 8, 12 or 14, not {depth}")
        super().__init__(
            depth,
            num_stages=3,
            strides=(1, 2, 2),
            dilations=(1, 1, 1),
            out_indices=(2,),
            norm_eval=norm_eval,
            **kwargs,
        )
        positions = []
        for stage in map(self.get_submodule, self.res_layers):
            channels = stage[-1].conv2.out_channels
            residuals = [InsertionPoint(block.norm2, channels) for block in stage]
            positions.append(
                {AFTER_STAGE: [InsertionPoint(stage, channels)], "after_conv2": residuals}
            )
        add_plugins(plugins, positions)
        self._freeze_stages()

    def init_weights(self) -> None:
        """Reverse the first layer's input channels: pretrained weights expect RGB, RoIs are BGR."""
        if not self.is_init:
            super().init_weights()
            first_conv = self.stem[0] if self.deep_stem else self.conv1
            first_conv.weight.data.copy_(first_conv.weight.data.flip(1))
