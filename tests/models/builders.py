"""Models, batches and checkpoints for tests that need no training."""

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

import dtd_yolo.training  # noqa: F401
from dtd_yolo.checkpoint.migration import FORMAT_VERSION
from dtd_yolo.checkpoint.stored_config import format_stored_config
from dtd_yolo.config.loading import load_config
from dtd_yolo.models.weights import build_model

ANCHOR_SIZES = [(size, 0.7 * size) for size in (8, 12, 16, 22, 30, 40, 56, 80, 110)]
SMALL_ROI_HEAD = {
    "look_head.backbone.base_channels": 8,
    "look_head.backbone.stem_channels": 8,
    "look_head.in_channels": 32,
    "look_head.looks_per_step": 8,
}


def load_small_config(name, changes=None):
    """Load a packaged config with anchors and a small RoI head. `changes` are keys of `model`."""
    cfg = load_config(name, [])
    defaults = SMALL_ROI_HEAD if "look_head" in cfg.model else {}
    if cfg.model.bbox_head.anchor_generator.type == "KMeansAnchorGenerator":
        defaults = {"bbox_head.anchor_generator.anchor_sizes": ANCHOR_SIZES}
    for key, value in (defaults | (changes or {})).items():
        *parents, field = key.split(".")
        section = cfg.model
        for parent in parents:
            section = section[parent]
        section[field] = value
    return cfg


def build_small_model(name, changes=None):
    torch.manual_seed(0)
    return build_model(load_small_config(name, changes).model)


def make_instances(boxes, labels=None, **fields):
    boxes = torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4)
    labels = torch.tensor(labels or [0] * len(boxes), dtype=torch.long)
    return InstanceData(bboxes=boxes, labels=labels, **fields)


def make_batch(labels=(0, 0)):
    """Return two random 90×70 frames, each with two boxes, as a data loader gives them."""
    generator = torch.Generator().manual_seed(0)
    metainfo = {"img_shape": (70, 90), "ori_shape": (70, 90), "scale_factor": (1, 1)}
    boxes = [[10, 12, 40, 44], [55, 20, 72, 34]]
    return {
        "inputs": list(torch.randint(256, (2, 3, 70, 90), generator=generator).byte()),
        "data_samples": [
            DetDataSample(metainfo=metainfo, gt_instances=make_instances(boxes, labels))
            for _ in range(2)
        ],
    }


def compute_losses(model, labels=(0, 0)):
    torch.manual_seed(0)
    return model(**model.data_preprocessor(make_batch(labels), True), mode="loss")


def backpropagate_losses(model, labels=(0, 0)):
    model.parse_losses(compute_losses(model, labels))[0].backward()


@torch.no_grad()
def calibrate_batch_norm(model):
    """Give an untrained model statistics under which its outputs depend on the input."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.normal_(module.bias, std=0.3)
    model(**model.data_preprocessor(make_batch(), True), mode="tensor")
    return model.eval()


def save_checkpoint(path, model, cfg):
    meta = {
        "format_version": FORMAT_VERSION,
        "cfg": format_stored_config(cfg.to_dict()),
        "dataset_meta": {"classes": ("drone",)},
    }
    torch.save({"meta": meta, "state_dict": model.state_dict()}, path)
    return path
