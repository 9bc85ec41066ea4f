"""Checkpoints as backends of `Detector`, on the CPU or a GPU."""

from pathlib import Path

import torch

from dtd_yolo.engine.devices import choose_device
from dtd_yolo.inference.backends import Backend
from dtd_yolo.torch_inference.cuda_backend import CudaBackend
from dtd_yolo.torch_inference.pytorch_backend import TorchBackend


def open_checkpoint(path: Path, device_name: str | None, threads: int | None) -> Backend:
    if threads:
        torch.set_num_threads(threads)
    device = choose_device(device_name)
    return CudaBackend(path, device) if device.type == "cuda" else TorchBackend(path)
