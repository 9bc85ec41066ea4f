"""The shipped DTD-Fast beside the MMDetection peers, all in PyTorch, with nothing to train.

python -m benchmarks.pytorch_speed CAMPUS_DIR

The peers keep their initial weights and no score reaches their threshold, so NMS takes no time.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.common import save_results
from benchmarks.gpu_check import PEERS
from dtd_yolo.analysis.benchmark.costs import load_timing_frames
from dtd_yolo.analysis.latency import cycle_frames, measure_latencies
from dtd_yolo.config.loading import load_config
from dtd_yolo.config.model_settings import set_num_classes
from dtd_yolo.data.loading import load_data
from dtd_yolo.data.options import DataOptions
from dtd_yolo.engine.allocator import reuse_freed_memory
from dtd_yolo.models.weights import build_model
from dtd_yolo.torch_inference.predictor import Predictor
from dtd_yolo.utils.config_tree import iter_config_dicts
from dtd_yolo.utils.resources import DEFAULT_CHECKPOINT_PATH

CPU = torch.device("cpu")


def build_untrained_predictor(name: str) -> Predictor:
    cfg = load_config(name, [])
    set_num_classes(cfg, 1)
    for section in iter_config_dicts(cfg.model):
        if "score_thr" in section:
            section["score_thr"] = 1.0
    meta = {"cfg": cfg.pretty_text, "dataset_meta": {"classes": ["drone"]}}
    with TemporaryDirectory() as directory:
        path = Path(directory, "peer.pth")
        torch.save({"meta": meta, "state_dict": build_model(cfg.model).state_dict()}, path)
        return Predictor(path, CPU)


def main(data_directory: str) -> None:
    reuse_freed_memory()
    frames = load_timing_frames(
        load_data(data_directory, DataOptions()).get_split("test"), (1920, 1080)
    )
    models = {"dtd-fast": Predictor(DEFAULT_CHECKPOINT_PATH, CPU)}
    models |= {name: build_untrained_predictor(name) for name in PEERS}
    functions = {name: cycle_frames(model, frames) for name, model in models.items()}
    save_results("pytorch_speed", {"ms": measure_latencies(functions, round_seconds=1)})


if __name__ == "__main__":
    main(sys.argv[1])
