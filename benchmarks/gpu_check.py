"""Check a GPU against the CPU, then train and time on it. It takes a few minutes.

PYTHONPATH=projects python -m benchmarks.gpu_check [--data DIR] [--device NAME] [--small]

Without --data it trains on generated images, whose scores are not accuracy.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dtd_yolo import Detector
from dtd_yolo.analysis.hardware import get_hardware_name, measure_peak_bytes
from dtd_yolo.analysis.latency import measure_latencies
from dtd_yolo.config.budget import Budget, apply_budget
from dtd_yolo.config.loading import load_config
from dtd_yolo.config.model_settings import set_num_classes
from dtd_yolo.data.synthetic import draw_scene, write_synthetic_dataset
from dtd_yolo.engine.devices import choose_device
from dtd_yolo.models.data_preprocessors.frame_preprocessor import normalize_and_pad
from dtd_yolo.models.layers.fusion import fuse_batch_norm
from dtd_yolo.models.weights import build_model
from dtd_yolo.structures.bbox import compute_iou
from dtd_yolo.torch_inference.cuda_backend import CudaBackend
from dtd_yolo.torch_inference.cuda_graph import CudaGraphRunner, prepare_model
from dtd_yolo.torch_inference.pytorch_backend import TorchBackend
from dtd_yolo.training import DTDRunner
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH

PEERS = ("yolox-nano", "rtmdet-tiny", "yolov3-mobilenetv2", "ssdlite", "faster-rcnn")
# Each is a config and whether it uses mixed precision.
TRAINING_RUNS = (("dtd-fast", False), ("dtd-fast", True), ("dtd-yolov4-tiny", True))
BATCH_SIZE = 4
# Half precision moves a score by a few thousandths, and can swap two neighboring cells.
MAX_SCORE_ERROR = 0.05
MIN_IOU = 0.8


def print_record(**record: Any) -> None:
    print(json.dumps(record), flush=True)


@contextmanager
def record_utilization(device: torch.device, record: dict[str, Any]) -> Iterator[None]:
    """Add the GPU's mean utilization during the context to `record`."""
    if device.type != "cuda":
        yield
        return
    command = [
        "nvidia-smi",
        f"--id=GPU-{torch.cuda.get_device_properties(device).uuid}",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        "--loop-ms=100",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield
        finally:
            process.terminate()
        percentages = [int(word) for word in process.communicate()[0].split() if word.isdecimal()]
    record["gpu_percent"] = round(float(np.mean(percentages))) if percentages else None


def draw_frames(size: tuple[int, int], count: int) -> list[np.ndarray]:
    return [draw_scene(*size, np.random.default_rng(seed))[0] for seed in range(count)]


def compare_with_cpu(name: str, checkpoint: Path, device: torch.device, size: tuple) -> bool:
    """Return whether the top detections agree. The median over frames tolerates a near tie."""
    frames = draw_frames(size, 5 if device.type == "cuda" else 1)  # float16 is slow on a CPU.
    cpu_detections = Detector(TorchBackend(checkpoint), 0.001).batch(frames)
    all_agree = True
    for half in (False, True):
        detector = Detector(CudaBackend(checkpoint, device, half), 0.001)
        if device.type == "cuda":
            detector.batch(frames[::-1])  # The next call replays recorded graphs.
        score_errors = []
        ious = []
        for expected, actual in zip(cpu_detections, detector.batch(frames), strict=True):
            score_errors.append(abs(expected.scores[:1].sum() - actual.scores[:1].sum()))
            ious.append(compute_iou(expected.boxes[:1], actual.boxes).max(initial=0))
        score_error = float(np.median(score_errors))
        iou = float(np.median(ious))
        agrees = score_error <= MAX_SCORE_ERROR and iou >= MIN_IOU
        print_record(check=name, half=half, score_error=score_error, iou=iou, agrees=agrees)
        all_agree &= agrees
    return all_agree


def count_synchronizations(runner: DTDRunner) -> int:
    """Return how often one training step makes the host wait for the GPU."""
    batch = next(iter(runner.train_dataloader))
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        torch.cuda.set_sync_debug_mode("warn")
        runner.model.train().train_step(batch, runner.optim_wrapper)
        torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught_warnings)


def train_model(name: str, amp: bool, args: argparse.Namespace, work_dir: Path) -> Path:
    device = choose_device(args.device)
    batch_size = 4 if args.small else 256
    cfg = load_config(name, [])
    cfg.update(data_root=str(args.data), work_dir=str(work_dir), device=args.device)
    cfg.visualizer = {"type": "Visualizer"}  # The host may have no TensorBoard.
    cfg.optim_wrapper.type = "Bfloat16OptimWrapper" if amp else "OptimWrapper"
    cfg.train_dataloader.batch_size = batch_size
    if "look_head" in cfg.model:
        cfg.model.look_head.looks_per_step = batch_size
    apply_budget(cfg, Budget("steps", 3) if args.small else Budget("minutes", 0.7))
    record: dict[str, Any] = {"train": name, "amp": amp, "batch": batch_size}
    start_time = time.monotonic()
    with redirect_stdout(sys.stderr):
        runner = DTDRunner.from_cfg(cfg)
        with record_utilization(device, record):
            runner.train()
        record["seconds"] = round(time.monotonic() - start_time, 1)
        record["steps"] = runner.iter
        record["test_AP50"] = runner.test()["drone/AP50"]
    num_synchronizations = count_synchronizations(runner) if device.type == "cuda" else None
    print_record(**record, synchronizations_per_step=num_synchronizations)
    return work_dir / "best.pth"


class PeerNetwork(nn.Module):
    """A peer up to its dense outputs, without decoding, NMS or a second stage."""

    def __init__(self, name: str) -> None:
        super().__init__()
        cfg = load_config(name, [])
        set_num_classes(cfg, 1)
        self.model = build_model(cfg.model).eval()
        fuse_batch_norm(self.model)

    def forward(self, frames: Tensor) -> list[Tensor]:
        head = getattr(self.model, "rpn_head", None) or self.model.bbox_head
        inputs = normalize_and_pad(frames.to(next(self.parameters()).dtype), 32)
        first_level = head(self.model.extract_feat(inputs))[0][0]
        return [first_level[:, 0, 0]]  # Downloading any part waits for the whole network.


def build_detector_call(
    checkpoint: Path, device: torch.device, frames: list[np.ndarray]
) -> Callable:
    return partial(Detector(CudaBackend(checkpoint, device, device.type == "cuda")).batch, frames)


def build_peer_call(name: str, device: torch.device, frames: list[np.ndarray]) -> Callable:
    half = device.type == "cuda"
    network = prepare_model(PeerNetwork(name), device, half)
    return partial(CudaGraphRunner(network, np.shape(frames), device, half), frames)


def time_models(
    builders: dict[str, Callable], device: torch.device, size: tuple, small: bool
) -> None:
    """Time each of `builders`, which takes frames and returns a function that processes them."""
    frames = draw_frames(size, 1 if small else BATCH_SIZE)
    options = {"num_rounds": 1, "round_seconds": 0.001} if small else {}
    single_frame_calls = {name: build_call(frames[:1]) for name, build_call in builders.items()}
    latencies_ms = measure_latencies(single_frame_calls, **options)
    del single_frame_calls
    for name, build_call in builders.items():
        record = {"time": name, "frame": size, "latency_ms": latencies_ms[name]}
        record["covers"] = "array to dense outputs" if name in PEERS else "array to boxes"
        peak_bytes = measure_peak_bytes(lambda build_call=build_call: build_call(frames)(), device)
        run_batch = build_call(frames)
        run_batch()
        run_batch()  # The second call records the CUDA graph.
        with record_utilization(device, record):
            batch_ms = measure_latencies({name: run_batch}, **options, delay_seconds=0)[name]
        print_record(
            **record,
            batch=len(frames),
            frames_per_second=round(1000 * len(frames) / batch_ms, 1),
            peak_mb=round(peak_bytes / 1e6),
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--device")
    parser.add_argument("--small", action="store_true", help="only show that every part runs")
    args = parser.parse_args()
    device = choose_device(args.device)
    sizes = [(96, 64)] if args.small else [(960, 540), (1920, 1080)]
    print_record(
        hardware=get_hardware_name(device), torch=torch.__version__, generated_data=not args.data
    )
    with TemporaryDirectory() as directory:
        if not args.data:
            args.data = Path(directory, "data")
            write_synthetic_dataset(args.data, 20 if args.small else 300)
        all_agree = compare_with_cpu("dtd-fast", DEFAULT_CHECKPOINT_PATH, device, sizes[0])
        checkpoints = {
            name: train_model(name, amp, args, Path(directory, f"{name}-{amp}"))
            for name, amp in TRAINING_RUNS
        }
        if not args.small:  # After three steps, every cell ties with its neighbors.
            name = "dtd-yolov4-tiny"
            all_agree &= compare_with_cpu(name, checkpoints[name], device, sizes[0])
        checkpoints["dtd-fast"] = DEFAULT_CHECKPOINT_PATH
        builders = {
            name: partial(build_detector_call, path, device) for name, path in checkpoints.items()
        }
        peers = PEERS[:1] if args.small else PEERS
        builders |= {name: partial(build_peer_call, name, device) for name in peers}
        for size in sizes:
            time_models(builders, device, size, args.small)
    return int(not all_agree)


if __name__ == "__main__":
    sys.exit(main())
