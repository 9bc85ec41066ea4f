"""Giving `init_detector` and `DetInferencer` a checkpoint's class count and anchors.

Both build a model from the config before they read the checkpoint. MMDetection's heads keep no
anchors in their state dict, so they would predict with the config's placeholders.
"""

from typing import Any

from mmdet.apis import det_inferencer, inference
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.runner import CheckpointLoader
from mmengine.runner.checkpoint import _load_checkpoint_to_model
from torch import nn

from dtd_yolo.checkpoint.metadata import get_checkpoint_config

HEAD_NAMES = ("bbox_head", "rpn_head", "roi_head")


def _rebuild_mmdet_heads(model: nn.Module, model_cfg: dict[str, Any]) -> bool:
    """Replace MMDetection's heads by those of `model_cfg`, with the model's own `test_cfg`.

    A head that stores its anchors adapts itself. Returns whether any head was replaced.
    """
    heads = {
        name: head
        for name in HEAD_NAMES
        if (head := getattr(model, name, None)) is not None and "anchors" not in head.state_dict()
    }
    if not heads or MODELS.get(model_cfg["type"]) is not type(model):
        return False
    if test_cfg := getattr(model, "test_cfg", None):
        model_cfg = model_cfg | {"test_cfg": test_cfg}
    trained_model = MODELS.build(ConfigDict(model_cfg))
    for name in heads:
        setattr(model, name, revert_sync_batchnorm(getattr(trained_model, name)))
    return True


def _load_weights(model: nn.Module, checkpoint: dict[str, Any]) -> dict[str, Any]:
    config = get_checkpoint_config(checkpoint, "the checkpoint")
    is_dtd_run = "custom_imports" in config and "model" in config
    is_rebuilt = is_dtd_run and _rebuild_mmdet_heads(model, config["model"])
    return _load_checkpoint_to_model(model, checkpoint, strict=is_rebuilt)


def _load_checkpoint(model: nn.Module, filename: str, map_location: Any = None) -> dict[str, Any]:
    return _load_weights(model, CheckpointLoader.load_checkpoint(filename, map_location))


def install() -> None:
    inference.load_checkpoint = _load_checkpoint
    det_inferencer._load_checkpoint_to_model = _load_weights
