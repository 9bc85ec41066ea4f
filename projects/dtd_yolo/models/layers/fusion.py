"""Folding batch norm into convolutions for inference."""

from itertools import pairwise

from mmcv.cnn import ConvModule
from mmdet.models.backbones.resnet import BasicBlock, Bottleneck, ResNet
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from dtd_yolo.models.layers.plugins import has_plugins


def _find_consecutive_layers(module: nn.Module) -> list[tuple[str, str]]:
    """Return the names of pairs of children of which the second reads only the first."""
    if isinstance(module, ConvModule):
        return [("conv", module.norm_name)] if module.order[:2] == ("conv", "norm") else []
    if isinstance(module, BasicBlock | Bottleneck | ResNet):
        return [(f"conv{number}", f"bn{number}") for number in (1, 2, 3)]
    if type(module) is nn.Sequential:
        return list(pairwise(name for name, _ in module.named_children()))
    return []


def fuse_batch_norm(model: nn.Module) -> None:
    """Fuse in place, in a model in eval mode.

    Unlike mmcv's `fuse_conv_bn`, it does not infer the data flow of an unknown module from the
    order of its attributes.
    """
    for module in list(model.modules()):
        children = dict(module.named_children())
        for conv_name, norm_name in _find_consecutive_layers(module):
            conv = children.get(conv_name)
            norm = children.get(norm_name)
            if (
                isinstance(conv, nn.Conv2d)
                and isinstance(norm, nn.BatchNorm2d | nn.SyncBatchNorm)
                and norm.track_running_stats
                and not has_plugins(norm)
            ):
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, nn.Identity())
