"""The name of a torch device, and the peak memory that a function allocates on it."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dtd_yolo.analysis.latency import get_cpu_name


def get_hardware_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else get_cpu_name()


def measure_peak_bytes(function: Callable[[], Any], device: torch.device) -> int:
    """Return the peak total size of the tensors that `function` allocates on `device`."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        initial_bytes = torch.cuda.memory_allocated(device)
        function()
        return torch.cuda.max_memory_allocated(device) - initial_bytes
    with _PeakMemoryTracker() as tracker:
        function()
    return tracker.peak_bytes


class _PeakMemoryTracker(TorchDispatchMode):
    """Tracks each operator's output until it is freed, as the CPU allocator has no statistics."""

    def __init__(self) -> None:
        super().__init__()
        self.peak_bytes = 0
        self._storage_bytes: WeakKeyDictionary[Any, int] = WeakKeyDictionary()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outputs = op(*args, **(kwargs or {}))
        for tensor in filter(torch.is_tensor, outputs if type(outputs) is tuple else [outputs]):
            storage = tensor.untyped_storage()
            self._storage_bytes[storage] = storage.nbytes()
        self.peak_bytes = max(self.peak_bytes, sum(self._storage_bytes.values()))
        return outputs
