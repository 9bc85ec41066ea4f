"""Two processes on the CPU, joined by gloo."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.data.synthetic import write_synthetic_dataset
from tests.engine.tiny_runs import TINY_MODEL_OPTIONS, build_tiny_arguments
from tests.helpers import write_file

TOOLS = Path(__file__).parents[2] / "tools"
# Saves each rank's state, and kills the second rank once.
SPY_HOOK_SOURCE = """
import os, signal
from pathlib import Path

import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class Spy(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.crops = data_batch["inputs"]
        if runner.rank == 1 and runner.iter == 7 and not Path("killed").exists():
            Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def after_train(self, runner):
        negatives = torch.tensor(runner.train_dataloader.batch_sampler.hard_negatives.scores)
        torch.save([self.crops, negatives, runner.detector.state_dict()], f"rank{runner.rank}.pt")
"""
CONFIG = """
_base_ = [{base!r}]
custom_imports = dict(imports=["dtd_yolo.training", "spy"])
custom_hooks = [dict(type="Spy")]
default_hooks = dict(mining=dict(min_score=0.001))
"""


@pytest.fixture
def environment():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    return os.environ | {
        "PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(filter(None, [".", os.environ.get("PYTHONPATH")])),
        "OMP_NUM_THREADS": "1",
        "PORT": port,
        "MASTER_PORT": port,
        "MASTER_ADDR": "127.0.0.1",
    }


def test_dist_train_killed_rank_resumes_with_distinct_crops_and_equal_state(environment):
    base = str(TOOLS.parent / "configs/dtd_yolo/dtd-fast.py")
    write_file(Path("spy.py"), SPY_HOOK_SOURCE)
    config = write_file(Path("mine.py"), CONFIG.format(base=base))
    flags = ("--device", "cpu", "--resume")
    arguments = build_tiny_arguments("run", *TINY_MODEL_OPTIONS, *flags, config=config, epochs=3)
    command = [TOOLS / "dist_train.sh", config, "2", *arguments[2:]]
    killed_process = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300
    )
    assert Path("killed").exists(), killed_process.stderr
    resumed = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert resumed.stdout == "run/best.pth\n"
    assert resumed.stderr.count("after epoch 2") == 1
    crops, negatives, weights = torch.load("rank0.pt")
    other_crops, *other_state = torch.load("rank1.pt")
    assert not torch.equal(crops, other_crops)
    assert len(negatives)
    torch.testing.assert_close([negatives, weights], other_state, rtol=0, atol=0)
    assert load_from_file("run/last.pth")["meta"]["iter"] == 9


def run_with_torchrun(checkpoint, flags, environment):
    command = [TOOLS / "dist_test.sh", "resolved.py", checkpoint, "2", *flags]
    return subprocess.check_output(command, env=environment, timeout=300)


def run_with_slurm(checkpoint, flags, environment):
    command = [sys.executable, TOOLS / "test.py", checkpoint, "--launcher", "slurm", *flags]
    environment = environment | {"SLURM_NTASKS": "2", "SLURM_NODELIST": "localhost"}
    processes = [
        subprocess.Popen(
            command,
            env=environment | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank},
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    return b"".join(process.communicate(timeout=300)[0] for process in processes)


@pytest.mark.parametrize("launch", [run_with_torchrun, run_with_slurm])
def test_dist_test_odd_image_count_scores_each_image_once(launch, checkpoint, environment, dtd):
    write_synthetic_dataset(Path("odd"), 20, size=(224, 160))
    write_file(Path("resolved.py"), load_from_file(str(checkpoint))["meta"]["cfg"])
    flags = ["--data", "odd", "--json", "--device", "cpu"]
    (expected,) = dtd("test", checkpoint, *flags).records
    assert expected["images"] % 2 == 1
    report = json.loads(launch(checkpoint, flags, environment))
    for key in ("images", "AP50", "precision", "recall"):
        assert report[key] == pytest.approx(expected[key], abs=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--launcher", "pytorch"], "needs torchrun"),
        (["--device", "cuda:99"], "there is no cuda:99"),
        (["--device", "gpu"], "the device is cpu, cuda"),
    ],
)
def test_train_command_unavailable_launcher_or_device_is_named(flags, message, dtd):
    assert message in dtd(*build_tiny_arguments("run", *flags)).err
