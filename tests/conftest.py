import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from dtd_yolo.cli.main import main
from dtd_yolo.data.synthetic import write_synthetic_dataset
from tests.helpers import run_training

STORED_DIRECTORY = Path(__file__).parent / "stored_formats" / "1"

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DTD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def restore_default_hangup_action():
    """Under `nohup`, the commands that tests start would inherit an ignored SIGHUP."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("DTD_TEST_DATA"):
        pytest.skip("DTD_TEST_DATA is not set")
    return Path(os.environ["DTD_TEST_DATA"])


@pytest.fixture(scope="session")
def build_shared_directory(tmp_path_factory, worker_id, isolate_cache):
    """Build a directory once for all xdist workers, in the first one that requests it."""
    worker_root = tmp_path_factory.getbasetemp()
    shared_root = worker_root if worker_id == "master" else worker_root.parent

    def build_once(name, build_directory):
        with FileLock(shared_root / f"{name}.lock"):
            if not (marker := shared_root / f"{name}.done").exists():
                build_directory(shared_root / name)
                marker.touch()
        return shared_root / name

    return build_once


@pytest.fixture(scope="session")
def synthetic_dataset(build_shared_directory):
    return build_shared_directory(
        "sky", lambda root: write_synthetic_dataset(root, 80, size=(224, 160))
    )


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A copy of a small DTD-Fast, trained on synthetic drones. Never train from it.

    Its RoI backbone has 4 channels, and on AVX2 torch corrupts memory in the backward pass of a
    strided 1×1 convolution with under 8 input channels. Fine-tune from `trained_checkpoint`.
    """
    return Path(shutil.copy(STORED_DIRECTORY / "best.pth", tmp_path_factory.mktemp("checkpoint")))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A copy of the INT8 export of `checkpoint`."""
    return Path(shutil.copy(STORED_DIRECTORY / "model.onnx", tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="session")
def float_model(checkpoint, build_shared_directory):
    """The float export of `checkpoint`."""

    def export_model(directory):
        assert main(["export", str(checkpoint), "--out", str(directory / "model.onnx")]) == 0

    return build_shared_directory("float_model", export_model) / "model.onnx"


@pytest.fixture(scope="session")
def trained_checkpoint(synthetic_dataset, build_shared_directory, tmp_path_factory):
    """`best.pth` in the work directory of `run_training("dtd-fast", synthetic_dataset, ...)`.

    The run has three steps, so the model detects nothing.
    """

    def train_model(work_dir):
        assert run_training("dtd-fast", synthetic_dataset, work_dir) == 0

    shared_work_dir = build_shared_directory("trained", train_model)
    return shutil.copytree(shared_work_dir, tmp_path_factory.mktemp("copy") / "run") / "best.pth"


@pytest.fixture
def dtd(capsys):
    """Run a `dtd` command in this process, and return its exit status and output."""

    class Outcome:
        def __init__(self, *arguments):
            capsys.readouterr()
            self.status = main(list(map(str, arguments)))
            self.out, self.err = capsys.readouterr()

        @property
        def records(self):
            return [json.loads(line) for line in self.out.splitlines()]

    return Outcome
