"""GPU compatibility of the models, as far as torch's `meta` device can test it.

Its tensors hold no values, so reading one on the host raises, and so does mixing devices.
"""

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DefaultScope
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.weights import build_model
from dtd_yolo.torch_inference.cuda_graph import prepare_model
from dtd_yolo.torch_inference.static_model import StaticShapeModel
from tests.models.builders import build_small_model, load_small_config

META = torch.device("meta")
parametrize_model = pytest.mark.parametrize("name", ["dtd-fast", "dtd-yolov4-tiny"])


class ForbidUploads(TorchFunctionMode):
    """An upload also synchronizes with the device, and cannot be recorded in a CUDA graph."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if torch.is_tensor(result) and result.is_meta:
            assert function.__name__ not in ("tensor", "new_tensor", "as_tensor")
            operands = [operand for operand in tree_leaves(args) if torch.is_tensor(operand)]
            assert not any(operand.is_cpu and operand.ndim for operand in operands), function
        return result


@parametrize_model
def test_training_step_collated_batch_never_synchronizes(name):
    cfg = load_small_config(name)
    model = build_model(cfg.model).to(META)
    boxes = torch.ones(5, 4)
    indices = torch.zeros(5, dtype=torch.long)
    gt = BatchGTInstances(boxes, indices, indices, indices > 0, boxes, indices)
    frames = torch.zeros(3, 64, 64, 3, dtype=torch.uint8)
    batch = model.data_preprocessor({"inputs": frames, "data_samples": gt}, True)
    with DefaultScope.overwrite_default_scope("mmdet"):
        optimizer = build_optim_wrapper(model, cfg.optim_wrapper).optimizer
    for group in optimizer.param_groups:
        group["fused"] = False  # The meta device has no such kernel.
    with ForbidUploads():
        loss, _ = model.parse_losses(model(**batch, mode="loss"))
        loss.backward()
        assert all(weight.grad.is_meta for weight in model.parameters())
        optimizer.step()


@parametrize_model
def test_static_shape_model_forward_never_synchronizes(name):
    network = prepare_model(StaticShapeModel(build_small_model(name)), META, half=False)
    frames = torch.zeros(2, 1080, 1920, 3, dtype=torch.uint8, device=META)
    with ForbidUploads():
        boxes, scores = network(frames)
    num_slots = 100 if name == "dtd-fast" else 3840
    assert boxes.shape == (2, 4, num_slots)
    assert scores.shape == (2, 1, num_slots)
