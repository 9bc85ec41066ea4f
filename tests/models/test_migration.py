import copy
from pathlib import Path

import pytest

from dtd_yolo.checkpoint.migration.models import migrate
from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.models.model_config import normalize_model_config
from tests.models.builders import build_small_model, load_small_config

LAST_CHECKPOINT_PATH = Path(__file__).parents[1] / "stored_formats" / "1" / "last.pth"


def migrate_model_config(model_cfg, state_dict=None):
    checkpoint = {"meta": {"format_version": 1}, "state_dict": state_dict or {}}
    migrate({"model": model_cfg}, checkpoint)
    return model_cfg


def test_migrate_version_1_arguments_move_to_components():
    nms = {"type": "soft_nms", "iou_threshold": 0.2}
    model_cfg = migrate_model_config(
        {
            "bbox_head": {"type": "DTDHead", "box_weight": 0.7, "max_anchor_ratio": 3},
            "look_head": {"type": "SecondLookHead", "size": 32},
            "train_cfg": {"assigner": {"type": "NoSuchAssigner"}},
            "test_cfg": {"nms": nms, "nms_pre": 10, "min_looks": 2},
        }
    )
    assert model_cfg == {
        "bbox_head": {
            "type": "DTDHead",
            "loss_bbox": {"type": "CompleteIoULoss", "loss_weight": 0.7},
            "loss_loose_bbox": {"type": "LooseBoxLoss", "loss_weight": 0.7},
        },
        "look_head": {
            "type": "SecondLookHead",
            "roi_extractor": {"type": "RoICropExtractor", "roi_size": 32},
        },
        "train_cfg": {"assigner": {"type": "ShapeAssigner", "max_size_ratio": 3}},
        "test_cfg": {"nms": nms | {"type": "nms"}, "min_looks": 2, "look_box_share": 0.5},
    }


def test_migrate_version_1_weights_are_renamed_in_order_for_dtd_types_only():
    old_keys = ["backbone.blocks.2.first.bn.bias", "backbone.last.bn.bias", "neck.top.weight"]
    state_dict = dict.fromkeys(old_keys)
    migrate_model_config(
        {"backbone": {"type": "CSPDarknetTiny"}, "neck": {"type": "FPN"}}, state_dict
    )
    assert list(state_dict) == [
        "backbone.blocks.2.conv2.bn.bias",
        "backbone.out_conv.bn.bias",
        "neck.top.weight",
    ]


@pytest.mark.parametrize("name", ["dtd-fast", "yolov4-tiny", "dtd-yolov4-tiny"])
def test_migrate_current_unversioned_checkpoint_is_unchanged(name):
    changes = {"train_cfg.assigner.max_size_ratio": 3}
    config = {"model": load_small_config(name, changes).model.to_dict()}
    expected_config = copy.deepcopy(config)
    expected_keys = list(build_small_model(name).state_dict())
    checkpoint = {"meta": {}, "state_dict": dict.fromkeys(expected_keys)}
    migrate(config, checkpoint)
    assert config == expected_config
    assert list(checkpoint["state_dict"]) == expected_keys


def test_load_from_file_version_1_log_has_current_loss_names():
    log_names = load_from_file(str(LAST_CHECKPOINT_PATH))["message_hub"]["log_scalars"].keys()
    assert log_names >= {"train/loss_bbox", "train/loss_roi_cls", "train/num_pos"}


@pytest.mark.parametrize(
    ("changes", "is_equal"),
    [
        ({"type": "SingleStageDetector", "train_cfg": None}, True),
        ({"bbox_head.loss_obj.beta": 2.0, "test_cfg.max_per_img": 5}, True),
        ({"bbox_head.loss_obj.beta": 1.0}, False),
    ],
)
def test_normalize_model_config_only_effective_changes_differ(changes, is_equal):
    default_cfg = load_small_config("g_shuffle-head").model.to_dict()
    changed_cfg = load_small_config("g_shuffle-head", changes).model.to_dict()
    assert (normalize_model_config(default_cfg) == normalize_model_config(changed_cfg)) is is_equal
