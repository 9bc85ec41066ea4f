from collections.abc import Iterable, Sequence
from typing import Self

from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dtd_yolo.utils.errors import UserError


class StagedBackbone(BaseModule):
    """A stem to stride 4, then stages that each halve the resolution. Output 0 is the stem's.

    Args:
        out_indices: the outputs to return.
        frozen_stages: as in MMDetection's ResNet: -1 freezes nothing, 0 the stem, and N the stem
            and the first N stages.
        norm_eval: keep every batch norm's statistics fixed in training.
    """

    stem: nn.Module
    stages: nn.ModuleList

    def __init__(
        self,
        num_stages: int,
        out_indices: Sequence[int],
        frozen_stages: int,
        norm_eval: bool,
        init_cfg: dict | None,
    ) -> None:
        super().__init__(init_cfg)
        if not -1 <= frozen_stages <= num_stages:
            raise UserError(f"frozen_stages must be -1 to {num_stages}, not {frozen_stages}")
        if not all(0 <= index <= num_stages for index in out_indices):
            raise UserError(f"out_indices must be 0 to {num_stages}, not {out_indices}")
        self.out_indices = out_indices
        self.frozen_stages = frozen_stages
        self.norm_eval = norm_eval

    def get_stage_modules(self) -> list[Iterable[nn.Module]]:
        """Return the modules of the stem, then those of each stage."""
        return [[module] for module in (self.stem, *self.stages)]

    def freeze_stages(self) -> None:
        for modules in self.get_stage_modules()[: self.frozen_stages + 1]:
            for module in modules:
                module.eval().requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.freeze_stages()
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        levels = [self.stem(images)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return tuple(levels[index] for index in self.out_indices)
