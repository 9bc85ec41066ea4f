import math

import pytest
import torch

from dtd_yolo import UserError
from dtd_yolo.models import DTDHead
from tests.models.builders import build_small_model, make_batch, make_instances

IMG_METAS = [{"img_shape": (8, 16), "scale_factor": (2, 2)}]


def build_head(**settings):
    """Build a head of two classes, with one 10×20 anchor at stride 8."""
    generator = {"type": "YOLOAnchorGenerator", "strides": [8], "base_sizes": [[(10, 20)]]}
    test_cfg = {"score_thr": 0.1, "nms": {"iou_threshold": 0.05}, "max_per_img": 10}
    return DTDHead(2, [4], generator, test_cfg=test_cfg, **settings)


@pytest.mark.parametrize("coder", ["StrideBBoxCoder", "DeltaXYWHBBoxCoder", "YOLOBBoxCoder"])
def test_decode_zero_outputs_give_anchor_at_each_cell(coder):
    boxes, scores = build_head(bbox_coder={"type": coder}).decode([torch.zeros(1, 7, 1, 2)])
    assert boxes[0].T.tolist() == [[-1, -6, 9, 14], [7, -6, 17, 14]]
    assert scores.flatten().tolist() == [0.25] * 4


@pytest.mark.parametrize(
    ("coder", "expected_shift"),
    [("StrideBBoxCoder", 8), ("DeltaXYWHBBoxCoder", 10), ("YOLOBBoxCoder", 4 * math.tanh(0.5))],
)
def test_decode_unit_offset_follows_bbox_coder(coder, expected_shift):
    pred_map = torch.tensor([1.0, 0, 0, 0, 0, 0, 0]).view(1, 7, 1, 1)
    boxes, _ = build_head(bbox_coder={"type": coder}).decode([pred_map])
    assert boxes.flatten().tolist() == pytest.approx(
        [expected_shift - 1, -6, expected_shift + 9, 14]
    )


def test_decode_sigmoid_class_loss_gives_independent_class_scores():
    pred_map = torch.tensor([0, 0, 0, 0, 20.0, 20, 20]).view(1, 7, 1, 1)
    _, scores = build_head(loss_cls={"type": "FocalLoss"}).decode([pred_map])
    assert scores.flatten().tolist() == [1, 1]


@pytest.mark.parametrize(("ignored_boxes", "num_negatives"), [([], 4), ([[0, 0, 16, 7]], 2)])
def test_loss_by_feat_empty_image_is_background_except_where_ignored(ignored_boxes, num_negatives):
    losses = build_head().loss_by_feat(
        [torch.zeros(1, 7, 2, 2)], [make_instances([])], IMG_METAS, [make_instances(ignored_boxes)]
    )
    assert losses["loss_obj"].item() == pytest.approx(num_negatives * math.log(2) / 4)
    assert losses["loss_bbox"] == 0


def test_loss_by_feat_loose_box_uses_loose_loss():
    instances = make_instances([[-16, -16, 24, 24]], loose=torch.tensor([True]))
    losses = build_head().loss_by_feat([torch.zeros(1, 7, 1, 1)], [instances])
    assert losses["num_pos"] == 1
    assert losses["loss_bbox"] == 0


@pytest.mark.parametrize(
    ("arguments", "expected_count"),
    [
        ({}, 2),
        ({"with_nms": False}, 4),
        ({"cfg": {"nms": {"type": "nms", "iou_threshold": 0.9}}}, 4),
        ({"cfg": {"max_per_img": 1}}, 1),
        ({"cfg": {"score_thr": 0.3}}, 0),
    ],
)
def test_predict_by_feat_cfg_and_with_nms_change_detections(arguments, expected_count):
    (instances,) = build_head().predict_by_feat([torch.zeros(1, 7, 1, 2)], IMG_METAS, **arguments)
    assert len(instances) == expected_count


@pytest.mark.parametrize("with_nms", [False, True])
def test_predict_by_feat_rescale_returns_clipped_original_pixels(with_nms):
    (instances,) = build_head().predict_by_feat(
        [torch.zeros(1, 7, 1, 1)], IMG_METAS, rescale=True, with_nms=with_nms
    )
    assert instances.bboxes[0].tolist() == [0, 0, 4.5, 4]


def test_loss_and_predict_equals_separate_calls():
    head = build_head()
    features = [torch.randn(2, 4, 9, 12)]
    samples = make_batch()["data_samples"]
    head.test_cfg["score_thr"] = 0.001
    losses, predictions = head.loss_and_predict(features, samples, {"max_per_img": 3})
    assert losses == head.loss(features, samples)
    assert len(predictions[1]) == 3
    assert torch.equal(predictions[1].bboxes, head.predict(features, samples)[1].bboxes[:3])


@pytest.mark.parametrize("config", ["dtd-fast", "g_shuffle-head"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("test_cfg.nms.type", "soft_nms"),
        ("test_cfg.nms.class_agnostic", True),
        ("test_cfg.nms_pre", 1000),
        ("train_cfg.sampler", {"type": "PseudoSampler"}),
        ("bbox_head.bbox_coder.type", "TBLRBBoxCoder"),
    ],
)
def test_build_model_unsupported_setting_raises_with_its_key(config, key, value):
    with pytest.raises(UserError, match=key):
        build_small_model(config, {key: value})
