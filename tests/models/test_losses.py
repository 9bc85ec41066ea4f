import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models import QualityFocalLoss
from torchvision.ops import complete_box_iou_loss

from dtd_yolo import UserError
from dtd_yolo.models import CompleteIoULoss, DenseQualityFocalLoss, LooseBoxLoss, NWDLoss
from tests.models.builders import build_small_model, compute_losses

SIGMOID_CROSS_ENTROPY = {"type": "CrossEntropyLoss", "use_sigmoid": True}


@given(st.integers(0, 999))
def test_complete_iou_loss_random_boxes_match_torchvision(seed):
    values = 1 + 30 * torch.rand(2, 8, 4, generator=torch.Generator().manual_seed(seed))
    pred, target = torch.cat([values[..., :2], values[..., :2] + values[..., 2:]], 2)
    pred.requires_grad_()
    actual = CompleteIoULoss(reduction="none")(pred, target)
    expected = complete_box_iou_loss(pred, target)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual.sum(), pred), torch.autograd.grad(expected.sum(), pred)
    )


def test_loose_box_loss_smaller_box_is_penalized_only_for_offset():
    target = torch.tensor([[0.0, 0, 30, 30]] * 4)
    pred = torch.tensor([[12.0, 12, 18, 18], [5, 5, 25, 25], [22, 12, 28, 18], [-15, 0, 45, 30]])
    losses = LooseBoxLoss(reduction="none")(pred, target)
    assert losses.tolist() == pytest.approx([0, 0, 1 / 3, math.log(2)])


@pytest.mark.parametrize(
    ("pred", "iou_ratio", "expected"),
    [
        ([3.0, 4, 5, 6], 0, 1 - math.exp(-5 / 10)),
        ([-3.0, -4, 5, 6], 0, 1 - math.exp(-5 / 10)),
        ([3.0, 4, 5, 6], 0.5, 1 - math.exp(-5 / 10) / 2),
    ],
    ids=["shifted", "enlarged", "mixed with IoU"],
)
def test_nwd_loss_known_distance_gives_expected_value(pred, iou_ratio, expected):
    loss = NWDLoss(10, iou_ratio)(torch.tensor([pred]), torch.tensor([[0.0, 0, 2, 2]]))
    assert loss.item() == pytest.approx(expected)


def test_nwd_loss_equal_boxes_have_zero_gradient():
    pred = torch.tensor([[0.0, 0, 2, 2]], requires_grad=True)
    NWDLoss()(pred, pred.detach()).backward()
    assert pred.grad.tolist() == [[0, 0, 0, 0]]


@pytest.mark.parametrize("beta", [1.5, 2.0])
def test_dense_quality_focal_loss_soft_targets_match_mmdet(beta):
    logits = torch.linspace(-4, 4, 6)[:, None]
    targets = torch.tensor([0, 0.2, 0, 1, 0.7, 0])[:, None]
    torch.testing.assert_close(
        DenseQualityFocalLoss(beta, loss_weight=2)(logits, targets, avg_factor=3),
        QualityFocalLoss(beta=beta, loss_weight=2)(logits, targets, avg_factor=3),
    )


def compute_three_class_losses(changes):
    """Compute the losses of both heads, or of a single-stage detector for the dense class loss."""
    if "bbox_head.loss_cls" in changes:
        model = build_small_model("g_shuffle-head", {"bbox_head.num_classes": 3} | changes)
    else:
        model = build_small_model("dtd-fast", {"look_head.num_classes": 3} | changes)
    return compute_losses(model, labels=(0, 2))


@pytest.mark.parametrize(
    ("key", "loss_cfg", "loss_name"),
    [
        ("bbox_head.loss_bbox", {"type": "GIoULoss"}, "loss_bbox"),
        ("bbox_head.loss_bbox", {"type": "SmoothL1Loss"}, "loss_bbox"),
        ("bbox_head.loss_bbox", {"type": "NWDLoss"}, "loss_bbox"),
        ("bbox_head.loss_obj", SIGMOID_CROSS_ENTROPY, "loss_obj"),
        ("bbox_head.loss_obj", {"type": "FocalLoss"}, "loss_obj"),
        ("bbox_head.loss_obj", {"type": "VarifocalLoss"}, "loss_obj"),
        ("bbox_head.loss_cls", SIGMOID_CROSS_ENTROPY, "loss_cls"),
        ("bbox_head.loss_cls", {"type": "FocalLoss"}, "loss_cls"),
        ("look_head.loss_bbox", {"type": "DIoULoss"}, "loss_roi_bbox"),
        ("look_head.loss_cls", {"type": "CrossEntropyLoss"}, "loss_roi_cls"),
        ("look_head.loss_cls", {"type": "FocalLoss"}, "loss_roi_cls"),
    ],
)
def test_head_replaced_loss_changes_only_its_term(key, loss_cfg, loss_name):
    default_types = {
        "loss_bbox": "CompleteIoULoss",
        "loss_obj": "DenseQualityFocalLoss",
        "loss_cls": "CrossEntropyLoss",
        "loss_roi_bbox": "CompleteIoULoss",
        "loss_roi_cls": "SmoothedCrossEntropyLoss",
    }
    default_losses = compute_three_class_losses({key: {"type": default_types[loss_name]}})
    losses = compute_three_class_losses({key: loss_cfg})
    assert {name for name in losses if losses[name] != default_losses[name]} == {loss_name}
    assert 0 < losses[loss_name] < math.inf
    assert losses[loss_name].requires_grad


@pytest.mark.parametrize(
    ("key", "loss_cfg", "message"),
    [
        ("bbox_head.loss_bbox", {"type": "NoSuchLoss"}, "NoSuchLoss is not registered"),
        ("bbox_head.loss_obj", {"type": "CrossEntropyLoss"}, "use_sigmoid must be True"),
        ("bbox_head.loss_obj", {"type": "FocalLoss", "activated": True}, "activated must be False"),
        ("look_head.loss_bbox", {"type": "GIoULoss", "reduction": "sum"}, "must be 'mean'"),
    ],
)
def test_head_unusable_loss_raises(key, loss_cfg, message):
    with pytest.raises(UserError, match=f"{key}.*{message}"):
        build_small_model("dtd-fast", {key: loss_cfg})
