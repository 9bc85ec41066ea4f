"""Model settings given to `dtd train` take effect or are refused."""

from pathlib import Path

import torch

from dtd_yolo.models.weights import load_model
from dtd_yolo.utils.resources import find_config
from tests.engine.tiny_runs import build_tiny_arguments, read_checkpoint
from tests.helpers import write_file

ABLATION = """
model = dict(
    backbone=dict(frozen_stages=1, plugins=[dict(cfg=dict(type="SqueezeExcitation"))]),
    bbox_head=dict(loss_bbox=dict(type="NWDLoss", iou_ratio=0.5)),
    train_cfg=dict(assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4)),
)
"""


def test_train_ablation_config_trains_plugins_and_not_frozen_stages(dtd):
    write_file(Path("ablation.py"), f"_base_ = [{str(find_config('dtd-fast'))!r}]\n{ABLATION}")
    arguments = build_tiny_arguments("run", "model.look_head.loss_bbox.type=GIoULoss")
    arguments[1] = "ablation.py"
    outcome = dtd(*arguments)
    assert outcome.status == 0, outcome.err
    state_dict = read_checkpoint("run/best.pth")["state_dict"]
    assert torch.equal(state_dict["backbone.stages.0.0.bn.weight"], torch.ones(12))
    assert state_dict["backbone.stages.0.0.bn.num_batches_tracked"] == 0
    assert state_dict["backbone.stages.1.plugin_layers.0.conv2.conv.bias"].any()
    model, _ = load_model(Path("run/best.pth"))
    assert type(model.look_head.loss_bbox).__name__ == "GIoULoss"


def test_train_unknown_assigner_fails_without_checkpoint(dtd):
    outcome = dtd(*build_tiny_arguments("run", "model.train_cfg.assigner.type=NoSuchAssigner"))
    assert outcome.status == 1
    assert "NoSuchAssigner" in outcome.err
    assert not Path("run/best.pth").exists()
