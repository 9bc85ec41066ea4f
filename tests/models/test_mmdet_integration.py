"""Our components among MMDetection's, and under its Runner and inference APIs."""

from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from dtd_yolo import Detector, UserError
from dtd_yolo.config.loading import load_config
from dtd_yolo.models.weights import build_model, load_for_fine_tuning
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH, find_config
from tests.models.builders import (
    backpropagate_losses,
    build_small_model,
    compute_losses,
    load_small_config,
    make_batch,
    save_checkpoint,
)

SCENE_PATH = str(Path(__file__).parents[1] / "stored_formats" / "1" / "scene.png")
MMDET_NECK_AND_HEAD = {
    "backbone.out_indices": (1, 2, 3),
    "neck": {"type": "FPN", "in_channels": [48, 96, 192], "out_channels": 32, "num_outs": 3},
    "bbox_head": {
        "type": "FCOSHead",
        "num_classes": 3,
        "in_channels": 32,
        "feat_channels": 32,
        "strides": [8, 16, 32],
        "regress_ranges": ((-1, 64), (64, 128), (128, 1e8)),
    },
}
MMDET_BACKBONE = {
    "backbone": {"type": "ResNet", "depth": 18, "out_indices": (0, 1, 3)},
    "neck.in_channels": (64, 128, 512),
    "bbox_head.in_channels": (268, 536, 192),
}


def train_with_mmengine_runner(model, work_dir, labels=(0, 0), **settings):
    """Train for one step."""
    Runner(
        model=model,
        work_dir=str(work_dir),
        experiment_name=work_dir.name,
        train_dataloader=DataLoader([0], collate_fn=lambda _: make_batch(labels)),
        train_cfg={"by_epoch": True, "max_epochs": 1},
        optim_wrapper={"optimizer": {"type": "SGD", "lr": 0.01}},
        default_hooks={"checkpoint": None},
        default_scope="mmdet",
        **settings,
    ).train()


@pytest.mark.parametrize(
    "changes",
    [MMDET_NECK_AND_HEAD, MMDET_BACKBONE, {"type": "SingleStageDetector"}],
    ids=["neck and head", "backbone", "detector"],
)
def test_detector_with_mmdet_component_trains_and_predicts(changes):
    limits = {"test_cfg.score_thr": 0.001, "test_cfg.max_per_img": 3}
    model = build_small_model("dtd-yolov4-tiny", changes | limits)
    backpropagate_losses(model)
    assert next(model.backbone.parameters()).grad.any()
    with torch.no_grad():
        boxes = model.eval().test_step(make_batch())[0].pred_instances.bboxes
    assert boxes.shape == (3, 4)
    assert (boxes[:, 2:] <= torch.tensor([90, 70])).all()


def test_inference_detector_checkpoint_with_other_class_count_matches_detector():
    expected = Detector(DEFAULT_CHECKPOINT_PATH, 0.3, device="cpu")(SCENE_PATH)
    model = init_detector(
        find_config("dtd-fast-shipped"), str(DEFAULT_CHECKPOINT_PATH), device="cpu"
    )
    instances = inference_detector(model, SCENE_PATH).pred_instances[: len(expected)]
    assert model.dataset_meta["classes"] == expected.classes
    assert instances.labels.tolist() == expected.class_ids.tolist() == [1, 0, 0]
    assert instances.bboxes.numpy() == pytest.approx(expected.boxes, abs=0.01)


@pytest.mark.parametrize("config", [str(find_config("dtd-fast-shipped")), None])
def test_det_inferencer_checkpoint_with_other_class_count_matches_detector(config):
    expected = Detector(DEFAULT_CHECKPOINT_PATH, 0.3, device="cpu")(SCENE_PATH)
    inferencer = DetInferencer(config, str(DEFAULT_CHECKPOINT_PATH), "cpu", show_progress=False)
    (prediction,) = inferencer(SCENE_PATH, return_vis=True)["predictions"]
    assert prediction["labels"][:3] == [1, 0, 0]
    assert np.array(prediction["bboxes"][:3]) == pytest.approx(expected.boxes, abs=0.01)


def test_load_state_dict_unset_classes_takes_stored_count_and_keeps_parameters():
    stored = build_small_model("g_shuffle-head", {"bbox_head.num_classes": 5}).state_dict()
    model = build_model(load_config("g_shuffle-head", []).model)
    parameters = list(model.parameters())
    model.load_state_dict(stored)
    assert model.bbox_head.num_classes == 5
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    torch.testing.assert_close(model.state_dict(), stored)
    assert compute_losses(model, labels=(0, 4))["num_pos"] > 0


def test_mmengine_runner_load_from_other_class_count_trains_output_layers(tmp_path):
    path = save_checkpoint(
        tmp_path / "one.pth",
        build_small_model("g_shuffle-head"),
        load_small_config("g_shuffle-head"),
    )
    model = build_small_model("g_shuffle-head", {"bbox_head.num_classes": 3})
    initial_bias = model.state_dict()["bbox_head.outputs.0.bias"].clone()
    train_with_mmengine_runner(model, tmp_path, labels=(1, 2), load_from=str(path))
    bias = model.state_dict()["bbox_head.outputs.0.bias"]
    assert bias.shape == initial_bias.shape
    assert not torch.equal(bias, initial_bias)


@pytest.mark.parametrize("config", ["g_shuffle-head", "yolov3-mobilenetv2", "ssdlite"])
def test_mmengine_runner_placeholder_anchors_raise(config, tmp_path):
    model_cfg = load_config(config, []).model
    model_cfg.bbox_head.num_classes = 1
    with pytest.raises(UserError, match="only placeholder anchors"):
        train_with_mmengine_runner(build_model(model_cfg), tmp_path)


def test_load_state_dict_other_anchor_count_raises_with_key_and_shapes():
    stored = build_small_model("g_shuffle-head").state_dict()
    stored["bbox_head.anchors"] = torch.ones(3, 2, 2)
    with pytest.raises(UserError, match=r"bbox_head.anchors is \(3, 2, 2\) .* \(3, 3, 2\)"):
        build_small_model("g_shuffle-head").load_state_dict(stored, strict=False)


def test_load_state_dict_without_roi_head_raises():
    model = build_small_model("dtd-fast")
    stored = {key: value for key, value in model.state_dict().items() if "look_head" not in key}
    with pytest.raises(UserError, match=r"look_head\.outputs\.0\.weight is missing"):
        model.load_state_dict(stored, strict=False)


@pytest.mark.parametrize("keep_anchors", [False, True])
def test_load_for_fine_tuning_remaps_classes_and_selects_anchors(keep_anchors):
    stored = build_small_model("g_shuffle-head", {"bbox_head.num_classes": 2}).state_dict()
    stored["bbox_head.anchors"] += 1
    model = build_small_model("g_shuffle-head", {"bbox_head.num_classes": 3})
    load_for_fine_tuning(model, {"state_dict": stored}, "x", [1, None, 0], (), keep_anchors)
    key = "bbox_head.outputs.0.bias"
    bias = model.state_dict()[key].view(3, 8)
    assert torch.equal(bias[:, [0, 1, 2, 3, 4, 7, 5]], stored[key].view(3, 7))
    assert torch.equal(model.bbox_head.anchors, stored["bbox_head.anchors"]) != keep_anchors
