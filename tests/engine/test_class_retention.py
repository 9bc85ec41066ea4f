"""Fine-tuning on data that lacks some of the checkpoint's classes."""

import shutil

import numpy as np
import pytest
import torch
from mmengine.config import Config

from dtd_yolo import Detector, UserError
from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.cli.main import main
from dtd_yolo.config.class_plan import plan_classes
from dtd_yolo.data.structures import AnnotatedDataset
from dtd_yolo.engine.silhouettes import draw_silhouette
from dtd_yolo.training import AtomicCheckpointHook
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH
from tests.data import writers
from tests.helpers import build_train_arguments, make_sample

DEFAULT_CLASSES = ("drone", "bird", "airplane", "helicopter")
SMALL_POOL = "class_retention.pool_size=32", "class_retention.batch_size=4"


def make_plan(classes, stored=DEFAULT_CLASSES, can_retain=True, **settings):
    """Return the plan for a dataset in which only the first of `classes` has a box."""
    data = AnnotatedDataset(classes, {"train": [make_sample([0, 0, 9, 9])]})
    return plan_classes(Config(settings), data, stored, can_retain)


def read_classes(path):
    return load_from_file(str(path))["meta"]["dataset_meta"]["classes"]


@pytest.mark.parametrize(
    ("classes", "settings", "expected_classes", "expected_origins", "expected_retained_ids"),
    [
        (("drone",), {}, DEFAULT_CLASSES, [0, 1, 2, 3], [1, 2, 3]),
        (DEFAULT_CLASSES, {}, DEFAULT_CLASSES, [0, 1, 2, 3], [1, 2, 3]),
        (("UAV",), {}, ("UAV", *DEFAULT_CLASSES[1:]), [0, 1, 2, 3], [1, 2, 3]),
        (("kite",), {}, ("kite", *DEFAULT_CLASSES), [None, 0, 1, 2, 3], [1, 2, 3, 4]),
        (("drone",), {"drop_classes": True}, ("drone",), [0], []),
        (("Bird",), {"drop_classes": ["airplane", "helicopter"]}, ("Bird", "drone"), [1, 0], [1]),
        (
            ("drone",),
            {"data_options": {"ignore": ["bird"], "rename": [("helicopter", "drone")]}},
            ("drone", "airplane"),
            [0, 2],
            [1],
        ),
    ],
)
def test_plan_classes_missing_classes_are_retained_unless_dropped(
    classes, settings, expected_classes, expected_origins, expected_retained_ids
):
    plan = make_plan(classes, **settings)
    assert plan.classes == expected_classes
    assert plan.origins == expected_origins
    assert plan.retained_ids == expected_retained_ids


def test_plan_classes_mmdet_head_names_dropped_classes():
    plan = make_plan(("drone",), can_retain=False)
    assert plan.classes == ("drone",)
    assert plan.messages[-1].endswith("can keep: bird, airplane, helicopter")


@pytest.mark.parametrize(("name", "message"), [("kite", "classes are"), ("drone", "has boxes")])
def test_plan_classes_invalid_dropped_class_raises(name, message):
    with pytest.raises(UserError, match=message):
        make_plan(("drone",), drop_classes=[name])


def test_fine_tune_drone_only_data_still_detects_other_classes(synthetic_dataset, tmp_path):
    arguments = build_train_arguments(
        "dtd-fast", synthetic_dataset, tmp_path, "class_retention.pool_size=256", steps=40
    )
    assert main([*arguments, "--fine-tune"]) == 0
    assert read_classes(tmp_path / "best.pth") == DEFAULT_CLASSES
    assert load_from_file(str(tmp_path / "best.pth")).keys() == {"meta", "state_dict"}
    assert Detector(tmp_path / "best.pth").score_thr >= Detector().score_thr
    rng = np.random.default_rng(1234)
    images = [draw_silhouette(128, rng) for _ in range(60)]
    initial_labels, fine_tuned_labels = (
        [
            detections.labels[:1]
            for detections in Detector(path, score_thr, device="cpu").batch(images)
        ]
        for path, score_thr in ((DEFAULT_CHECKPOINT_PATH, 0.6), (tmp_path / "best.pth", 0.3))
    )
    is_same_class = [
        old == new
        for old, new in zip(initial_labels, fine_tuned_labels, strict=True)
        if old not in ([], ["drone"])
    ]
    assert len(is_same_class) >= 8
    assert np.mean(is_same_class) >= 0.7


@pytest.mark.parametrize(
    ("flags", "expected"),
    [(["--drop-classes"], ("drone",)), (["--ignore", "bird"], ("drone", "airplane", "helicopter"))],
)
def test_fine_tune_dropped_classes_leave_the_model(
    flags, expected, synthetic_dataset, tmp_path, dtd
):
    outcome = dtd(
        *build_train_arguments("dtd-fast", synthetic_dataset, tmp_path, *SMALL_POOL),
        "--fine-tune",
        *flags,
    )
    assert "Dropping" in outcome.err
    assert read_classes(tmp_path / "best.pth") == expected


@pytest.mark.parametrize("config", ["dtd-fast", "g_shuffle-head"])
def test_fine_tune_resumed_without_parent_gives_same_weights(
    config, synthetic_dataset, tmp_path, dtd, monkeypatch
):
    writers.write_coco(tmp_path / "data", writers.SMALL_SET)
    assert main(build_train_arguments(config, tmp_path / "data", tmp_path / "parent")) == 0
    uninterrupted, resumed_run = (
        [
            *build_train_arguments(
                config, synthetic_dataset, tmp_path / name, *SMALL_POOL, epochs=2
            ),
            *("--fine-tune", tmp_path / "parent/best.pth"),
        ]
        for name in ("uninterrupted", "resumed_run")
    )
    assert dtd(*uninterrupted).status == 0

    def fail_in_second_epoch(_, runner, *__, **___):
        if runner.epoch == 1:
            raise UserError("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(AtomicCheckpointHook, "after_train_iter", fail_in_second_epoch)
        assert "interrupted" in dtd(*resumed_run).err
    shutil.rmtree(tmp_path / "parent")
    assert "Resuming after epoch 1" in dtd(*resumed_run, "--resume").err
    assert read_classes(tmp_path / "resumed_run/best.pth") == ("drone", "bird")
    expected, resumed = (
        load_from_file(str(tmp_path / name / "best.pth"))["state_dict"]
        for name in ("uninterrupted", "resumed_run")
    )
    torch.testing.assert_close(resumed, expected)
