import copy
from pathlib import Path

import pytest
import torch

from dtd_yolo.checkpoint.migration import datasets as migration
from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.checkpoint.stored_config import parse_stored_config
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH
from tests.datasets.helpers import load_packaged_config

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "stored_formats" / "1"


@pytest.mark.parametrize(
    ("path", "config_name"),
    [
        (VERSION_1_DIRECTORY / "last.pth", "dtd-fast"),
        (VERSION_1_DIRECTORY / "paper.pth", "drone-vs-bird_416x234"),
        (DEFAULT_CHECKPOINT_PATH, "dtd-fast-shipped"),
    ],
    ids=["crops", "paper", "shipped"],
)
def test_migration_version_1_config_equals_packaged_config(path, config_name):
    migrated = parse_stored_config(load_from_file(str(path), "cpu")["meta"]["cfg"])
    for step in migrated["train_dataloader"]["dataset"]["pipeline"]:
        step.pop("input_size", None)  # The runner sets it.
    packaged = load_packaged_config(config_name).to_dict()
    for key in ("train_dataloader", "val_dataloader", "test_dataloader"):
        assert migrated[key]["dataset"]["pipeline"] == packaged[key]["dataset"]["pipeline"]
    for key in ("val_evaluator", "test_evaluator", "tta_pipeline"):
        assert migrated[key] == packaged[key]


def test_migration_current_config_is_unchanged():
    config = load_packaged_config("dtd-fast").to_dict()
    del config["train_dataloader"]["dataset"]["pipeline"][1]
    config["val_dataloader"]["dataset"]["pipeline"] = migration.VERSION_1_TEST_PIPELINES[0]
    migrated = copy.deepcopy(config)
    migration.migrate(migrated, {})
    assert migrated == config


def test_migration_false_alarm_rows_become_hard_negatives():
    checkpoint = {"false_alarms": torch.tensor([[7, 1, 2, 3, 4, 0.5]], dtype=torch.float64)}
    migration.migrate({}, checkpoint)
    fields = {name: tensor.tolist() for name, tensor in checkpoint.pop("hard_negatives").items()}
    assert fields == {"frame_indices": [7], "boxes": [[1, 2, 3, 4]], "scores": [0.5]}
    assert not checkpoint
