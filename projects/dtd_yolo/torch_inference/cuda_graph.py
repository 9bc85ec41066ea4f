"""Running a network on a GPU with one kernel launch per batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

NUM_WARMUP_RUNS = 3


def prepare_model(network: nn.Module, device: torch.device, half: bool) -> nn.Module:
    """Move `network` to `device`. `half` affects only convolutions: coordinates need float32."""
    network.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules():
        if half and isinstance(layer, nn.Conv2d):
            layer.half()
    return network


class CudaGraphRunner:
    """Takes frames of one `shape`, (B, H, W, 3). On CUDA, it records a graph and then replays it.

    Recording is slow, so it is deferred to the second call: a shape may occur only once.
    """

    def __init__(
        self,
        network: Callable[[Tensor], Sequence[Tensor]],
        shape: tuple[int, ...],
        device: torch.device,
        half: bool,
    ) -> None:
        self._network = network
        self._device = device
        self._half = half
        self._host_frames = torch.zeros(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
        self._device_frames = torch.empty_like(self._host_frames, device=device)
        self._graph: Any = None
        self._has_run = False

    @torch.no_grad()
    def _run_network(self) -> Sequence[Tensor]:
        with torch.autocast(self._device.type, torch.float16, self._half, cache_enabled=False):
            return self._network(self._device_frames)

    def _record_graph(self) -> None:
        with torch.cuda.device(self._device), torch.backends.cudnn.flags(True, benchmark=True):
            stream = torch.cuda.Stream()
            graph = torch.cuda.CUDAGraph()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(NUM_WARMUP_RUNS):
                    self._run_network()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self._outputs = self._run_network()
        self._graph = graph

    def __call__(self, frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        np.stack(frames, out=self._host_frames.numpy())
        self._device_frames.copy_(self._host_frames, non_blocking=True)
        if self._has_run and self._graph is None and self._device.type == "cuda":
            self._record_graph()
        if self._graph is None:
            outputs = self._run_network()
            self._has_run = True
        else:
            self._graph.replay()
            outputs = self._outputs
        return [output.numpy(force=True) for output in outputs]
