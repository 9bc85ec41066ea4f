"""Starting the process group and wrapping the model, on GPUs or on the CPU."""

import atexit
import os
import subprocess
from datetime import timedelta
from typing import Any

from mmengine.config import Config
from mmengine.dist import init_dist, is_distributed
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODEL_WRAPPERS
from torch import nn
from torch.distributed import destroy_process_group, init_process_group

from dtd_yolo.engine.devices import choose_device
from dtd_yolo.utils.errors import UserError

# For each launcher, its environment variables for RANK, WORLD_SIZE and LOCAL_RANK.
RANK_VARIABLES = {
    "pytorch": ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    "slurm": ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
}
LAUNCH_COMMANDS = {"pytorch": "torchrun", "slurm": "srun", "mpi": "mpirun"}
DEFAULT_PORT = 29500
# The other ranks wait this long for the main process, which may be extracting video frames.
TIMEOUT_SECONDS = 2 * 3600


def _init_gloo_group(launcher: str, dist_cfg: dict[str, Any]) -> None:
    """Do what `init_dist` does, except that it selects no GPU."""
    for name, source in zip(RANK_VARIABLES["pytorch"], RANK_VARIABLES[launcher], strict=True):
        os.environ[name] = os.environ.get(source, "0")
    if "port" in dist_cfg:
        os.environ["MASTER_PORT"] = str(dist_cfg["port"])
    os.environ.setdefault("MASTER_PORT", str(DEFAULT_PORT))
    if launcher == "slurm" and "MASTER_ADDR" not in os.environ:
        command = ["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]]
        os.environ["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
    timeout = timedelta(seconds=dist_cfg["timeout"])
    init_process_group("gloo", dist_cfg.get("init_method"), timeout)


def init_distributed(cfg: Config) -> None:
    """Start the process group, which resolving a config needs before the Runner would start it."""
    if cfg.get("launcher", "none") == "none":
        cfg.launcher = "pytorch" if "TORCHELASTIC_RUN_ID" in os.environ else "none"
    if cfg.launcher == "none" or is_distributed():
        return
    if cfg.launcher not in RANK_VARIABLES:
        raise UserError(
            f"launcher must be one of none, {', '.join(RANK_VARIABLES)}, not {cfg.launcher!r}"
        )
    if (variable := RANK_VARIABLES[cfg.launcher][0]) not in os.environ:
        command = LAUNCH_COMMANDS[cfg.launcher]
        raise UserError(f"--launcher {cfg.launcher} needs {command}: {variable} is not set")
    if ":" in (cfg.get("device") or ""):
        raise UserError(
            f"device={cfg.device!r} cannot have an index with a launcher, because each rank"
            " uses its own GPU; select the GPUs with CUDA_VISIBLE_DEVICES"
        )
    dist_cfg = {"timeout": TIMEOUT_SECONDS, **cfg.get("env_cfg", {}).get("dist_cfg", {})}
    if choose_device(cfg.get("device")).type == "cpu":
        _init_gloo_group(cfg.launcher, dist_cfg)
    else:
        init_dist(cfg.launcher, **dist_cfg)
    # A group that still exists as Python shuts down can abort the process.
    atexit.register(destroy_process_group)


def wrap_cpu_model(model: nn.Module, cfg: Config, distributed: bool) -> nn.Module:
    """Do what `Runner.wrap_model` does, which would move the model to any available GPU."""
    model = revert_sync_batchnorm(model)
    if not distributed:
        return model
    wrapper_cfg = cfg.get("model_wrapper_cfg") or {
        "broadcast_buffers": False,
        "find_unused_parameters": cfg.get("find_unused_parameters", False),
    }
    default_args = {"type": "MMDistributedDataParallel", "module": model}
    return MODEL_WRAPPERS.build(dict(wrapper_cfg), default_args=default_args)
