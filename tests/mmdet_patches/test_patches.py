import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

from dtd_yolo.config.loading import load_config
from dtd_yolo.mmdet_patches.deferred_imports import defer_import
from tests.engine.tiny_runs import STORED_DIRECTORY
from tests.helpers import write_file

STALE_EXTENSION = """
import atexit, gc, sys
import mmcv, torch
mmcv.__path__.append(sys.argv[1])
registered = []
register = atexit.register
atexit.register = lambda function, *args, **kwargs: (
    registered.append(function) or register(function, *args, **kwargs)
)
import dtd_yolo.mmdet_patches
from mmcv.ops import nms
print(nms(torch.tensor([[0.0, 0, 9, 9], [0, 0, 9, 8]]), torch.tensor([0.5, 0.9]), 0.5)[1].tolist())
print(gc.freeze in registered, "seaborn" in sys.modules)
"""


def test_import_stale_mmcv_extension_uses_torchvision_ops_without_side_effects(tmp_path):
    write_file(tmp_path / "_ext.py", "raise ImportError('undefined symbol: _ZN2at4_ops')")
    command = [sys.executable, "-c", STALE_EXTENSION, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert result.stdout.split() == ["[1]", "False", "False"], result.stderr


def test_defer_import_module_runs_on_first_attribute_access(tmp_path, monkeypatch):
    write_file(tmp_path / "slow_module.py", "VALUE = 7")
    monkeypatch.syspath_prepend(tmp_path)
    with defer_import("slow_module"):
        import slow_module
    assert "slow_module" not in sys.modules
    assert slow_module.VALUE == 7


def test_sigmoid_focal_loss_op_matches_python_version_and_its_gradient():
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

    logits = torch.linspace(-3, 3, 12).reshape(4, 3).requires_grad_()
    labels = torch.tensor([0, 2, 3, 1])  # 3 is the background.
    loss = sigmoid_focal_loss(logits, labels)
    expected = py_sigmoid_focal_loss(logits, functional.one_hot(labels, 4)[:, :3])
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        torch.autograd.grad(loss, logits), torch.autograd.grad(expected, logits)
    )


def detect_with_init_detector(cfg, checkpoint, image):
    from mmdet.apis import inference_detector, init_detector

    model = init_detector(cfg, checkpoint, device="cpu", palette="random")
    return inference_detector(model, image).pred_instances.bboxes.numpy()


def detect_with_inferencer(cfg, checkpoint, image):
    from mmdet.apis import DetInferencer

    inferencer = DetInferencer(cfg, checkpoint, "cpu", palette="random", show_progress=False)
    return np.array(inferencer(image)["predictions"][0]["bboxes"])


@pytest.mark.parametrize("detect", [detect_with_init_detector, detect_with_inferencer])
def test_inference_api_peer_config_uses_checkpoint_anchors_and_classes(detect):
    options = [
        "model.backbone.widen_factor=0.125",
        "model.neck.in_channels=(40,16,8)",
        "model.neck.out_channels=(8,8,8)",
        "model.bbox_head.in_channels=(8,8,8)",
        "model.bbox_head.out_channels=(8,8,8)",
    ]
    cfg = load_config("yolov3-mobilenetv2", options)
    boxes = detect(cfg, str(STORED_DIRECTORY / "peer.pth"), str(STORED_DIRECTORY / "scene.png"))
    records = json.loads((STORED_DIRECTORY / "reference_detections.json").read_text())["peer.pth"]
    assert boxes[:3] == pytest.approx(np.array([record["box"] for record in records]), abs=0.05)
