import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from dtd_yolo.cli.main import main
from tests.engine.tiny_runs import (
    build_tiny_arguments,
    build_tiny_runner,
    fill_disk_at_epoch,
    read_checkpoint,
)
from tests.helpers import write_file


@pytest.fixture(scope="module")
def runs(build_shared_directory):
    """`complete` has three epochs, and `interrupted` is the same run after two."""

    def train_runs(directory):
        assert main(build_tiny_arguments(directory / "complete", epochs=3)) == 0
        with fill_disk_at_epoch(3):
            assert main(build_tiny_arguments(directory / "interrupted", epochs=3)) == 1

    return build_shared_directory("resumable_runs", train_runs)


def assert_same_weights(path, expected_path):
    torch.testing.assert_close(
        read_checkpoint(path)["state_dict"], read_checkpoint(expected_path)["state_dict"]
    )


def test_resume_flag_interrupted_run_gives_same_weights(runs, dtd):
    shutil.copytree(runs / "interrupted", "run")
    partial_checkpoint = write_file(Path("run/.partial-0.pth"), "half a checkpoint")
    assert "Resuming after epoch 2" in dtd(*build_tiny_arguments("run", "--resume", epochs=3)).err
    assert_same_weights("run/best.pth", runs / "complete/best.pth")
    assert not partial_checkpoint.exists()


def test_resume_flag_with_path_continues_in_new_directory(runs, dtd):
    outcome = dtd(*build_tiny_arguments("run", "--resume", runs / "interrupted/last.pth", epochs=3))
    assert "Resuming after epoch 2" in outcome.err
    assert_same_weights("run/best.pth", runs / "complete/best.pth")


def test_runner_resume_with_load_from_continues_that_checkpoint(runs):
    build_tiny_runner(epochs=3, resume=True, load_from=runs / "interrupted/last.pth").train()
    assert_same_weights("run/best.pth", runs / "complete/best.pth")


def test_resume_flag_more_epochs_extend_finished_run_on_longer_schedule(runs, dtd):
    shutil.copytree(runs / "complete", "run")
    assert "Resuming after epoch 3" in dtd(*build_tiny_arguments("run", "--resume", epochs=5)).err
    assert dtd(*build_tiny_arguments("uninterrupted", epochs=5)).status == 0
    extended, expected = (
        read_checkpoint(f"{name}/last.pth")["message_hub"]["log_scalars"]["train/lr"].data[0]
        for name in ("run", "uninterrupted")
    )
    assert len(extended) == 15
    assert extended[9:] == pytest.approx(expected[9:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["train_dataloader.batch_size=8"], "train_dataloader.batch_size was 4, and is now 8"),
        (["train_cfg.max_epochs=2"], "train_cfg.max_epochs was 3, and is now 2"),
        (["--split-seed", "1"], "data_options.split_seed was 0, and is now 1"),
    ],
)
def test_resume_flag_other_setting_is_refused_and_named(options, message, runs, dtd):
    shutil.copytree(runs / "interrupted", "run")
    assert message in dtd(*build_tiny_arguments("run", *options, "--resume", epochs=3)).err


def test_resume_flag_weights_only_checkpoint_is_refused(runs, dtd):
    outcome = dtd(*build_tiny_arguments("run", "--resume", runs / "complete/best.pth", epochs=3))
    assert "holds weights only" in outcome.err


def test_resume_flag_path_into_another_run_is_refused(runs, dtd):
    shutil.copytree(runs / "complete", "run")
    outcome = dtd(*build_tiny_arguments("run", "--resume", runs / "interrupted/last.pth", epochs=3))
    assert "already holds a run" in outcome.err


def test_resume_flag_locked_directory_is_refused(runs, dtd):
    shutil.copytree(runs / "interrupted", "run")
    with FileLock("run/.lock0"):
        outcome = dtd(*build_tiny_arguments("run", "--resume", epochs=3))
    assert "another run is using" in outcome.err


def test_resume_flag_run_killed_before_first_last_checkpoint_restarts(dtd):
    assert dtd(*build_tiny_arguments("run")).status == 0
    Path("run/last.pth").unlink()
    assert dtd(*build_tiny_arguments("run", "--resume")).status == 0
    assert Path("run/last.pth").exists()
