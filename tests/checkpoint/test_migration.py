import pytest

from dtd_yolo.checkpoint.metadata import get_checkpoint_config
from dtd_yolo.checkpoint.migration import engine, migrate_checkpoint
from tests.engine.tiny_runs import STORED_DIRECTORY, read_checkpoint


def test_migrate_checkpoint_budget_run_gets_current_names():
    checkpoint = read_checkpoint(STORED_DIRECTORY / "last_budget.pth")
    config = get_checkpoint_config(checkpoint, "last_budget.pth")
    assert config["train_cfg"] == {"type": "BudgetTrainLoop", "unit": "steps", "limit": 48}
    assert config["param_scheduler"] == [{"type": "BudgetCosineLR"}]
    assert checkpoint["meta"]["elapsed"]["steps"] == 24


def test_migrate_checkpoint_logged_metrics_get_their_prefix():
    message_hub = read_checkpoint(STORED_DIRECTORY / "last.pth")["message_hub"]
    assert "val/drone/AP50" in message_hub["log_scalars"]
    assert "val/AP50" not in message_hub["resumed_keys"]


def test_migrate_freeze_norm_arguments_are_renamed():
    hook = {"type": "FreezeNormHook", "share": 0.5, "not_before": 7}
    engine.migrate({"default_hooks": {"freeze_norm": hook}}, {"meta": {}})
    assert hook == {"type": "FreezeNormHook", "frozen_fraction": 0.5, "min_iters": 7}


@pytest.mark.parametrize("name", ["last.pth", "last_budget.pth", "paper.pth", "peer.pth"])
def test_migrate_checkpoint_current_names_are_unchanged(name):
    expected = read_checkpoint(STORED_DIRECTORY / name)
    checkpoint = read_checkpoint(STORED_DIRECTORY / name)
    del checkpoint["meta"]["format_version"]
    migrate_checkpoint(checkpoint)
    assert checkpoint["meta"] == expected["meta"]
    assert checkpoint["state_dict"].keys() == expected["state_dict"].keys()
    assert checkpoint.get("message_hub", {}).get("resumed_keys") == (
        expected.get("message_hub", {}).get("resumed_keys")
    )
