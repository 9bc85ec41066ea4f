"""Inserting registered layers, such as attention, into a backbone by config."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mmcv.cnn import ConvModule
from mmdet.registry import MODELS
from torch import Tensor, nn

from dtd_yolo.models.builder import build_component, check_config_keys
from dtd_yolo.utils.errors import UserError

AFTER_STAGE = "after_stage"


class InsertionPoint(NamedTuple):
    """A module whose output, of `channels` channels, a plugin can transform."""

    module: nn.Module
    channels: int


# One stage's insertion points for each value of a plugin's `position`.
StagePositions = dict[str, list[InsertionPoint]]


def list_stage_positions(
    output: InsertionPoint, blocks: Sequence[Sequence[ConvModule]]
) -> StagePositions:
    """Return `after_stage`, and `after_convN` for the Nth convolution of each of `blocks`."""
    positions = {AFTER_STAGE: [output]}
    for number, convs in enumerate(zip(*blocks, strict=True), 1):
        points = [InsertionPoint(conv, conv.out_channels) for conv in convs]
        positions[f"after_conv{number}"] = points
    return positions


def has_plugins(module: nn.Module) -> bool:
    return isinstance(getattr(module, "plugin_layers", None), nn.Sequential)


def _apply_plugins(module: Any, _: tuple, output: Tensor) -> Tensor:
    return module.plugin_layers(output)


def _attach_plugin(module: Any, plugin: nn.Module) -> None:
    """Add a child and no wrapper, so that the keys of pretrained weights still match."""
    if not has_plugins(module):
        module.plugin_layers = nn.Sequential()
        if not isinstance(module, nn.Sequential):  # A Sequential calls every child itself.
            module.register_forward_hook(_apply_plugins)
    module.plugin_layers.append(plugin)


def add_plugins(
    plugins: Sequence[Mapping[str, Any]] | None, stages: Sequence[StagePositions]
) -> None:
    """Insert `plugins`, each `dict(cfg=..., stages=..., position=...)` as in MMDetection."""
    if isinstance(plugins, Mapping):
        raise UserError(f"backbone.plugins must be a list of dicts, not {plugins!r}")
    for index, plugin in enumerate(plugins or ()):
        key = f"backbone.plugins[{index}]"
        check_config_keys(plugin, key, ["cfg"], ["stages", "position"])
        position = plugin.get("position", AFTER_STAGE)
        stage_flags = plugin.get("stages") or [True] * len(stages)
        if len(stage_flags) != len(stages):
            raise UserError(f"{key}.stages needs {len(stages)} values, not {stage_flags}")
        for is_selected, positions in zip(stage_flags, stages, strict=True):
            if not is_selected:
                continue
            if position not in positions:
                raise UserError(
                    f"{key}.position must be one of {', '.join(positions)}, not {position!r}"
                )
            for module, channels in positions[position]:
                layer = build_component(MODELS, plugin["cfg"], f"{key}.cfg", in_channels=channels)
                _attach_plugin(module, layer)
