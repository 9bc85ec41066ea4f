"""Choosing the device that a model runs on."""

import os
import re

import torch

from dtd_yolo.utils.errors import UserError


def choose_device(name: str | None = None) -> torch.device:
    """Parse `cpu`, `cuda` or `cuda:N`. The default is the rank's GPU if CUDA is available."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise UserError(f"the device is cpu, cuda or cuda:N, not {name!r}")
    if name == "cpu":
        return torch.device(name)
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    gpu_count = torch.cuda.device_count()
    if index >= gpu_count:
        raise UserError(f"there is no cuda:{index}: torch sees {gpu_count} GPUs; try --device cpu")
    return torch.device("cuda", index)
