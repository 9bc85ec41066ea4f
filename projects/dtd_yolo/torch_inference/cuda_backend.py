"""A checkpoint behind the `Detector` interface, on a GPU."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from dtd_yolo.inference.backends import Backend, RawPredictions
from dtd_yolo.torch_inference.cuda_graph import CudaGraphRunner, prepare_model
from dtd_yolo.torch_inference.pytorch_backend import TorchBackend, predict_frame
from dtd_yolo.torch_inference.static_model import StaticShapeModel

MAX_CACHED_GRAPHS = 32
MAX_BATCH_SIZE = 8


class CudaBackend(Backend):
    """Frames that arrive from several threads while the GPU is busy run as one batch.

    A frame that fills the static graph's slots is run again with dynamic shapes.
    """

    def __init__(self, path: Path, device: torch.device, half: bool = True) -> None:
        cpu_backend = TorchBackend(path)
        self._num_slots = cpu_backend.model.get_max_predictions(static_shapes=True)
        dynamic_limit = cpu_backend.model.get_max_predictions(static_shapes=False)
        self.metadata = replace(
            cpu_backend.metadata, max_proposals=dynamic_limit or self._num_slots
        )
        # Unused proposal slots score 0, whereas a dense head fills its slots with background.
        self._max_filler_score = 0 if dynamic_limit else self.metadata.score_thr
        network = prepare_model(StaticShapeModel(cpu_backend.model), device, half)
        self._model = network.model
        self._device = device
        self._half = half
        self._get_graph_runner = lru_cache(MAX_CACHED_GRAPHS)(
            lambda shape: CudaGraphRunner(network, shape, device, half)
        )
        self._device_lock = threading.RLock()
        self._requests: list[tuple[np.ndarray, Future[RawPredictions]]] = []

    def batch(self, frames: Sequence[np.ndarray]) -> Iterable[RawPredictions]:
        outputs: list[RawPredictions] = []
        with self._device_lock:
            for shape, group in groupby(frames, np.shape):
                pending_frames = list(group)
                while pending_frames:
                    # Powers of two limit the number of recorded graphs.
                    batch_size = min(MAX_BATCH_SIZE, 2 ** (len(pending_frames).bit_length() - 1))
                    run_graph = self._get_graph_runner((batch_size, *shape))
                    outputs += zip(*run_graph(pending_frames[:batch_size]), strict=True)
                    del pending_frames[:batch_size]
            for index, (_, scores) in enumerate(outputs):
                if self._has_full_slots(scores):
                    with torch.autocast(self._device.type, torch.float16, self._half):
                        outputs[index] = predict_frame(self._model, frames[index])
        return outputs

    def _has_full_slots(self, scores: np.ndarray) -> bool:
        if scores.shape[1] < self._num_slots:
            return False
        return bool(scores[:, -1].max() > self._max_filler_score)

    def __call__(self, frame: np.ndarray) -> RawPredictions:
        future: Future[RawPredictions] = Future()
        self._requests.append((frame, future))
        with self._device_lock:
            if not future.done():
                self._process_requests([self._requests.pop() for _ in range(len(self._requests))])
        return future.result()

    def _process_requests(self, requests: list[tuple[np.ndarray, Future[RawPredictions]]]) -> None:
        frames, futures = zip(*sorted(requests, key=lambda request: request[0].shape), strict=True)
        try:
            for future, outputs in zip(futures, self.batch(frames), strict=True):
                future.set_result(outputs)
        except BaseException as error:  # Every waiting thread must receive it.
            for future in futures:
                if not future.done():
                    future.set_exception(error)
