import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dtd_yolo import UserError
from dtd_yolo.models import ShapeAssigner
from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.task_modules.assigner_adapter import build_assigner
from dtd_yolo.models.task_modules.priors import PriorGrid
from tests.models.builders import build_small_model, compute_losses, make_instances

# A 64×32 image: priors 0 to 31 are 10 px at stride 8, and 32 to 39 are 40 px at stride 16.
GRID = PriorGrid.from_anchors(torch.tensor([[[10.0, 10]], [[40, 40]]]), [8, 16], [(4, 8), (2, 4)])
MAX_IOU_ASSIGNER = {"type": "MaxIoUAssigner", "pos_iou_thr": 0.5, "neg_iou_thr": 0.4}


def assign_boxes(assigner, *image_boxes, **fields):
    """Return the sorted (ground-truth index, prior index) matches."""
    gt = BatchGTInstances.from_instances([make_instances(boxes, **fields) for boxes in image_boxes])
    predictions = (torch.zeros(len(image_boxes), 4, 40), torch.zeros(len(image_boxes), 1, 40))
    result = assigner.assign_batch(GRID, gt, lambda: predictions)
    matches = torch.stack([result.gt_inds, result.prior_inds], 1)[result.pos_mask]
    return sorted(map(tuple, matches.tolist()))


@pytest.mark.parametrize(
    ("box", "expected"), [([13, 10, 23, 20], [9, 10, 17, 18]), ([12, 0, 52, 32], [33, 34, 37, 38])]
)
def test_shape_assigner_one_box_matches_four_nearest_cells_of_its_level(box, expected):
    assert assign_boxes(ShapeAssigner(), [box]) == [(0, index) for index in expected]


def test_shape_assigner_competing_boxes_nearest_wins():
    matches = assign_boxes(ShapeAssigner(), [[9, 9, 19, 19], [15, 9, 25, 19]])
    assert [gt_index for gt_index, prior_index in matches if prior_index == 10] == [1]


def test_shape_assigner_boxes_in_different_images_do_not_compete():
    assert len(assign_boxes(ShapeAssigner(), [[9, 9, 19, 19]], [[15, 9, 25, 19]])) == 8


def test_shape_assigner_larger_size_ratio_matches_more_levels():
    assert len(assign_boxes(ShapeAssigner(max_size_ratio=5), [[13, 10, 23, 20]])) == 8


def test_shape_assigner_loose_box_matches_smaller_anchor():
    matches = assign_boxes(ShapeAssigner(), [[4, 2, 32, 30]], loose=torch.tensor([True]))
    assert matches == [(0, 9), (0, 10), (0, 17), (0, 18)]


@given(st.floats(0, 61), st.floats(0, 29), st.floats(0.5, 3))
def test_shape_assigner_subcell_box_matches_its_cell(x, y, size):
    cell = int((y + size / 2) // 8) * 8 + int((x + size / 2) // 8)
    assert (0, cell) in assign_boxes(ShapeAssigner(), [[x, y, x + size, y + size]])


def test_assigner_adapter_max_iou_assigner_indexes_whole_batch():
    matches = assign_boxes(
        build_assigner(MAX_IOU_ASSIGNER), [[7, 7, 17, 17]], [], [[15, 7, 25, 17]]
    )
    assert matches == [(0, 9), (1, 10)]


def test_nwd_calculator_tiny_box_matches_where_iou_does_not():
    cfg = MAX_IOU_ASSIGNER | {"match_low_quality": False, "pos_iou_thr": 0.6}
    nwd_cfg = cfg | {"iou_calculator": {"type": "NWDCalculator"}}
    assert assign_boxes(build_assigner(cfg), [[10, 10, 14, 14]]) == []
    assert assign_boxes(build_assigner(nwd_cfg), [[10, 10, 14, 14]]) == [(0, 9)]


@pytest.mark.parametrize(
    "assigner",
    [
        {"type": "ShapeAssigner", "max_size_ratio": 4},
        MAX_IOU_ASSIGNER,
        {"type": "ATSSAssigner", "topk": 9},
        {"type": "SimOTAAssigner"},
    ],
    ids=lambda assigner: assigner["type"],
)
def test_train_cfg_assigner_changes_positives(assigner):
    default_losses = compute_losses(build_small_model("dtd-fast"))
    losses = compute_losses(build_small_model("dtd-fast", {"train_cfg.assigner": assigner}))
    assert losses["num_pos"] not in (0, default_losses["num_pos"])
    assert sum(losses.values()).isfinite()


@pytest.mark.parametrize(
    ("assigner", "message"),
    [
        (
            {"type": "NoSuchAssigner"},
            "train_cfg.assigner: the type NoSuchAssigner is not registered",
        ),
        ({"type": "PointAssigner"}, "'PointAssigner' is not supported by DTDHead"),
        ({"type": "ShapeAssigner", "topk": 3}, "unexpected keyword argument 'topk'"),
    ],
)
def test_train_cfg_unusable_assigner_raises(assigner, message):
    with pytest.raises(UserError, match=message):
        build_small_model("dtd-fast", {"train_cfg.assigner": assigner})
