"""Runs the steps of the package's README in a stand-in for an MMDetection checkout."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from dtd_yolo.checkpoint.metadata import read_checkpoint_config
from tests.docs.markdown import read_code_blocks

REPOSITORY = Path(__file__).parents[2]
TIMEOUT_SECONDS = 300
# The edits that a researcher makes to the copy, between the setup and training.
EDIT_COMMANDS = """
cat >> projects/dtd_yolo/training.py <<'END'
import mmdet
print("edited copy with", mmdet.__file__)
END
cat >> projects/dtd_yolo/configs/dtd_yolo/dtd-fast.py <<'END'
train_cfg = dict(max_epochs=1)
train_dataloader = dict(batch_size=4, batch_sampler=dict(steps=2))
print("edited config")
END
"""


@pytest.fixture
def checkout(tmp_path):
    """A directory with the `mmdet`, `tools`, `configs` and `projects` of the installed wheel."""
    package_directory = Path(find_spec("mmdet").origin).parent
    checkout = tmp_path / "mmdetection"
    (checkout / "projects").mkdir(parents=True)
    shutil.copytree(package_directory / ".mim/tools", checkout / "tools")
    (checkout / "configs").symlink_to(package_directory / ".mim/configs")
    (checkout / "mmdet").symlink_to(package_directory)
    return checkout


def run_shell(script, checkout, **variables):
    """Run `script` with the repository's package importable too, as if it were installed."""
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(REPOSITORY / "projects"),
        "DTD_REPOSITORY": str(REPOSITORY),
        **variables,
    }
    return subprocess.run(
        ["sh", "-ec", script],
        cwd=checkout,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


def read_readme_steps():
    return read_code_blocks(REPOSITORY / "projects/dtd_yolo/README.md", "sh")


def test_readme_steps_in_checkout_train_and_test_edited_copy(checkout, synthetic_dataset):
    setup_step, train_step, test_step = read_readme_steps()
    script = f"{setup_step}{EDIT_COMMANDS}{train_step}echo TEST STEP\n{test_step}"
    process = run_shell(script, checkout, DATA=str(synthetic_dataset))
    assert process.returncode == 0, process.stdout
    train_output, test_output = process.stdout.split("TEST STEP")
    assert train_output.startswith(str(checkout / "projects/dtd_yolo/__init__.py"))
    for output in (train_output, test_output):
        assert f"edited copy with {checkout / 'mmdet'}" in output
    assert "edited config" in test_output
    assert "AP50" in test_output
    trained_config = read_checkpoint_config(checkout / "work_dirs/dtd-fast/best.pth")
    assert trained_config["train_cfg"]["max_epochs"] == 1


def test_package_imported_through_projects_is_refused(checkout):
    copy_command = read_readme_steps()[0].splitlines()[0]
    process = run_shell(f"{copy_command}\npython -c 'import projects.dtd_yolo'", checkout)
    assert process.returncode == 1
    assert "PYTHONPATH" in process.stdout
