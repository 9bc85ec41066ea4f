"""Writing a half-precision checkpoint for sharing."""

from pathlib import Path

import torch
from mmengine.config import Config

from dtd_yolo.checkpoint.metadata import get_checkpoint_config
from dtd_yolo.data.digests import RECORD_KEY
from dtd_yolo.data.history import get_split_history
from dtd_yolo.models.model_config import set_detection_limits
from dtd_yolo.models.weights import load_model
from dtd_yolo.utils.config_tree import iter_config_dicts
from dtd_yolo.utils.fileio import replace_atomically

SHARED_META_KEYS = (
    "format_version",
    "dataset_meta",
    "score_thr",
    "val",
    "epoch",
    "iter",
    "seed",
    RECORD_KEY,
)
PATH_KEYS = ("data_root", "data_options", "work_dir", "load_from", "save_dir", "init_cfg")


def export_checkpoint(checkpoint_path: Path, out: Path, max_objects: int | None = None) -> None:
    """Write the weights and config, without the paths of the machine that trained them."""
    model, checkpoint = load_model(checkpoint_path)
    config = get_checkpoint_config(checkpoint, checkpoint_path)
    if max_objects:
        set_detection_limits(config["model"], max_objects)
    split_history = get_split_history(config)
    for section in iter_config_dicts(config):
        for key in PATH_KEYS:
            section.pop(key, None)
    meta = {key: value for key, value in checkpoint["meta"].items() if key in SHARED_META_KEYS}
    meta["cfg"] = Config(config | split_history).pretty_text
    # Buffers stay float32: batch norm statistics and anchors need the range and precision.
    parameters = {name: parameter.detach().half() for name, parameter in model.named_parameters()}
    with replace_atomically(out) as temporary_path, temporary_path.open("wb") as file:
        torch.save({"meta": meta, "state_dict": dict(model.state_dict()) | parameters}, file)
