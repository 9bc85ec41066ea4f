import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.runner import CheckpointLoader
from safetensors.torch import save_file
from torchvision.models import resnet18

from dtd_yolo import Detector, UserError
from dtd_yolo.config.loading import load_config
from dtd_yolo.data.synthetic import draw_scene
from dtd_yolo.models import HardNegativeRoISampler, NMSProposalSelector, RoICropExtractor
from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.data_preprocessors.frame_recovery import recover_frames
from dtd_yolo.models.weights import build_model, load_model
from dtd_yolo.structures.bbox import compute_iou
from tests.models.builders import (
    build_small_model,
    compute_losses,
    make_batch,
    make_instances,
)


def make_squares(*lefts):
    return torch.tensor([[left, 0.0, left + 10, 10] for left in lefts])


@pytest.mark.parametrize(
    ("score_thr", "max_proposals", "expected"),
    [(0.5, 9, [0, 3, 2]), (0.95, 9, [0, 3]), (0.1, 3, [0, 3, 2])],
)
def test_select_proposals_overlapping_boxes_give_one_within_limits(
    score_thr, max_proposals, expected
):
    boxes = make_squares(0, 1, 50, 100, 150).T
    scores = torch.tensor([0.9, 0.8, 0.6, 0.7, 0.2])
    indices = NMSProposalSelector().select_proposals(boxes, scores, score_thr, 2, max_proposals)
    assert indices.tolist() == expected


@given(st.integers(0, 999), st.sampled_from([0.1, 0.6, 0.99]), st.sampled_from([3, 20]))
def test_select_proposals_static_random_boxes_match_dynamic(seed, score_thr, max_proposals):
    values = torch.rand(60, 3, generator=torch.Generator().manual_seed(seed))
    boxes = torch.cat([60 * values[:, :2], 60 * values[:, :2] + 12], 1)
    scores = values[:, 2]
    selector = NMSProposalSelector()
    indices = selector.select_proposals(boxes.T, scores, score_thr, 2, max_proposals)
    slot_boxes, slot_scores = selector.select_proposals_static(
        boxes[None], scores[None], score_thr, 2, max_proposals
    )
    assert slot_boxes.shape == (1, max_proposals, 4)
    assert torch.equal(slot_boxes[slot_scores > 0], boxes[indices])


@given(st.integers(-50, 90), st.integers(-50, 90))
def test_roi_crop_extractor_any_position_reads_its_frame_and_replicates_border(x, y):
    frames = torch.rand(2, 30, 40, 3, generator=torch.Generator().manual_seed(0)) * 255
    extractor = RoICropExtractor(roi_size=4, context_ratio=1, min_window_size=1)
    (crop,) = extractor(frames, torch.tensor([1]), torch.tensor([[x, y, x + 4.0, y + 4]]))
    rows = (y + torch.arange(4)).clamp(0, 29)
    columns = (x + torch.arange(4)).clamp(0, 39)
    expected = frames[1][rows][:, columns].permute(2, 0, 1)
    expected = expected - expected.mean((1, 2), keepdim=True)
    contrast = expected.square().mean().sqrt() + extractor.contrast_epsilon
    torch.testing.assert_close(crop, expected / contrast, atol=1e-4, rtol=0)


def test_roi_crop_extractor_scaled_frame_gives_same_crop():
    frames = torch.rand(1, 16, 16, 3) * 20
    extractor = RoICropExtractor()
    actual = extractor(frames / 255, None, make_squares(2), gray_level=1 / 255)
    torch.testing.assert_close(actual, extractor(frames, None, make_squares(2)))


def test_roi_sampler_positives_overlap_objects_and_negatives_overlap_nothing():
    boxes = make_squares(2, 50, 100, 200)[None]
    gt = BatchGTInstances.from_instances(
        [make_instances(make_squares(0, 300).tolist())], [make_instances([[59, 0, 69, 10]])]
    )
    result = HardNegativeRoISampler().sample_batch(
        boxes, torch.tensor([[0.5, 0.9, 0.8, 0.7]]), gt, 7
    )
    lefts = result.bboxes[result.valid_mask, 0]
    assert lefts[result.pos_gt_inds.argsort()].tolist() == [2, 300]
    assert sorted(lefts[2:].tolist()) == [100, 200]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("roi_extractor.roi_size", 32),
        ("roi_extractor.context_ratio", 3),
        ("bbox_coder.window_to_box_ratio", 2),
        ("sampler.pos_fraction", 0.25),
        ("augmentation.invert_prob", 1),
        ("augmentation", None),
    ],
)
def test_second_look_head_changed_setting_changes_its_losses(key, value):
    default_losses = compute_losses(build_small_model("dtd-fast"))
    losses = compute_losses(build_small_model("dtd-fast", {f"look_head.{key}": value}))
    assert losses["loss_roi_bbox"] != default_losses["loss_roi_bbox"]
    assert losses["loss_obj"] == default_losses["loss_obj"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("look_head.sampler", {"type": "PseudoSampler"}, "no sample_batch method"),
        ("look_head.roi_extractor.roi_size", 40, "multiple of featmap_stride=16"),
        ("bbox_head.num_classes", 3, "class-agnostic"),
        ("test_cfg.min_looks", 0, "min_looks must be 1 to"),
        ("data_preprocessor", None, "not BaseDataPreprocessor"),
    ],
)
def test_second_look_detector_unusable_setting_raises(key, value, message):
    with pytest.raises(UserError, match=message):
        build_small_model("dtd-fast", {key: value})


def test_second_look_head_box_share_interpolates_between_stages():
    head = build_small_model("dtd-fast").look_head.eval()
    frame = torch.rand(1, 40, 40, 3) * 255
    proposal = make_squares(9).T[None]
    boxes = {}
    for refined_weight in (0, 0.75, 1):
        head.test_cfg["look_box_share"] = refined_weight
        boxes[refined_weight], _ = head.predict_dynamic(frame, proposal, torch.ones(1, 1, 1))
    assert torch.equal(boxes[0], proposal)
    assert not torch.allclose(boxes[1], proposal)
    torch.testing.assert_close(boxes[0.75], proposal.lerp(boxes[1], 0.75))


@pytest.mark.parametrize(
    "preprocessor",
    [
        {"type": "FramePreprocessor"},
        {"type": "DetDataPreprocessor"},
        {
            "type": "DetDataPreprocessor",
            "mean": [124, 116, 104],
            "std": [58, 57, 56],
            "bgr_to_rgb": True,
        },
    ],
)
def test_recover_frames_any_preprocessor_gives_original_bgr_pixels(preprocessor):
    model = build_small_model("dtd-fast", {"data_preprocessor": preprocessor})
    inputs = model.data_preprocessor(make_batch())["inputs"]
    frames, gray_level = recover_frames(model.data_preprocessor, inputs)
    expected = torch.stack(make_batch()["inputs"]).permute(0, 2, 3, 1).float()
    torch.testing.assert_close(frames[:, :70, :90] / gray_level, expected, atol=1e-3, rtol=0)


@torch.no_grad()
def test_predict_raw_batch_equals_single_frames_padded_with_zeros(checkpoint):
    model, _ = load_model(checkpoint)
    model.test_cfg.min_looks = 1
    scene = np.hstack([draw_scene(96, 96, np.random.default_rng(seed))[0] for seed in range(4)])
    frames = torch.from_numpy(np.stack([scene, np.full_like(scene, 200)]))
    inputs = frames.permute(0, 3, 1, 2) / 255
    _, scores = model.predict_raw(inputs)
    torch.testing.assert_close(scores[:1], model.predict_raw(inputs[:1], frames[:1])[1])
    assert scores.shape[2] > 1
    assert scores[1].count_nonzero() == 1


def test_detector_swarm_is_not_limited_to_min_looks(model):
    scenes = [draw_scene(160, 128, np.random.default_rng(seed)) for seed in range(24)]
    gt_boxes = np.vstack(
        [boxes + np.array([160, 0] * 2) * index for index, (_, boxes) in enumerate(scenes)]
    )
    detections = Detector(model)(np.hstack([image for image, _ in scenes]))
    assert len(gt_boxes) > 20
    assert (compute_iou(gt_boxes, detections.boxes).max(1) > 0.3).mean() > 0.7


def test_short_resnet_hub_weights_are_loaded_for_bgr(tmp_path, monkeypatch):
    expected = resnet18().state_dict()
    save_file(expected, tmp_path / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name: tmp_path / name)
    model = build_model(load_config("dtd-fast-shipped", []).model)
    model.init_weights()
    expected["conv1.weight"] = expected["conv1.weight"].flip(1)
    actual = model.look_head.backbone.state_dict()
    torch.testing.assert_close(dict(actual), {key: expected[key] for key in actual})


def test_load_checkpoint_failed_hub_download_raises(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name: tmp_path / name)
    with pytest.raises(UserError, match="could not be downloaded"):
        CheckpointLoader.load_checkpoint("hf://timm/resnet18.a1_in1k")
