"""Crops per second through the runner, against a bare PyTorch loop over the same model and loss.

python -m benchmarks.runner_overhead DATA_DIR

The bare loop gets preprocessed batches, so it excludes the data pipeline, hooks and logging.
"""

import sys
import time
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.common import save_results
from dtd_yolo.config.loading import load_config
from dtd_yolo.training import DTDRunner

ITERS_PER_EPOCH = 50
ROUND_COUNT = 3
CFG_OPTIONS = [
    "console_log_level=ERROR",
    "default_hooks.progress=None",
    "train_cfg.max_epochs=1",
    "train_cfg.val_begin=2",
    "default_hooks.mining.interval=999",
    f"train_dataloader.batch_sampler.steps={ITERS_PER_EPOCH}",
]


def run_bare_loop(model: Any, optim_wrapper: Any, batches: list[dict]) -> None:
    for batch in batches:
        with optim_wrapper.optim_context(model):
            losses = model.loss(batch["inputs"], batch["data_samples"])
        torch.stack([losses[name] for name in losses if "loss" in name]).sum().backward()
        optim_wrapper.optimizer.step()
        optim_wrapper.optimizer.zero_grad()


def measure_throughput(config_name: str, data_root: str) -> dict[str, float]:
    cfg = load_config(config_name, CFG_OPTIONS)
    cfg.data_root = data_root
    runner_seconds = 0.0
    bare_seconds = 0.0
    crop_count = 0
    with TemporaryDirectory() as cfg.work_dir:
        runner = DTDRunner.from_cfg(cfg)
        model = runner.train()
        for _ in range(ROUND_COUNT):
            runner.call_hook("before_train_epoch")
            batches = [model.data_preprocessor(batch, True) for batch in runner.train_dataloader]
            crop_count += sum(len(batch["inputs"]) for batch in batches)
            start_time = time.perf_counter()
            runner.train_loop.run_epoch()
            runner_seconds += time.perf_counter() - start_time
            start_time = time.perf_counter()
            run_bare_loop(model, runner.optim_wrapper, batches)
            bare_seconds += time.perf_counter() - start_time
    return {
        "runner_crops_per_second": round(crop_count / runner_seconds),
        "bare_crops_per_second": round(crop_count / bare_seconds),
        "share": round(bare_seconds / runner_seconds, 3),
    }


if __name__ == "__main__":
    config_names = ("dtd-yolov4-tiny", "dtd-fast")
    save_results(
        "runner_overhead", {name: measure_throughput(name, sys.argv[1]) for name in config_names}
    )
