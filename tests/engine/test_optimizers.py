import copy

import pytest
import torch
from mmdet.registry import MODELS
from torch import nn

from dtd_yolo.engine.optimizers import bfloat16_optim_wrapper
from dtd_yolo.engine.optimizers.muon_adamw import MuonAdamW, orthogonalize_matrices


def test_orthogonalize_matrices_any_scale_gives_singular_values_near_one():
    torch.manual_seed(0)
    for shape in [(3, 16, 48), (2, 48, 16)]:
        scales = torch.tensor([1e-3, 1, 1e3])[: shape[0], None, None]
        values = torch.linalg.svdvals(orthogonalize_matrices(torch.randn(shape) * scales).float())
        assert values.min() > 0.6
        assert values.max() < 1.3


def test_muon_adamw_batched_layers_match_separate_updates():
    torch.manual_seed(0)
    batched = nn.ModuleList(nn.Conv2d(16, 24, 3, bias=False) for _ in range(3))
    initial = copy.deepcopy(batched)
    separate = copy.deepcopy(batched)
    batched.to(memory_format=torch.channels_last)
    for batched_layer, separate_layer in zip(batched, separate, strict=True):
        batched_layer.weight.grad = torch.randn_like(batched_layer.weight)
        separate_layer.weight.grad = batched_layer.weight.grad.contiguous().clone()
    for module in (batched, *separate):
        MuonAdamW(module.parameters(), lr=0.1, weight_decay=0.03).step()
    for initial_layer, batched_layer, separate_layer in zip(
        initial, batched, separate, strict=True
    ):
        step = separate_layer.weight - initial_layer.weight
        assert (batched_layer.weight - separate_layer.weight).norm() < 0.05 * step.norm()


@pytest.mark.parametrize("rank", [1, 4, 32])
def test_orthogonalize_matrices_gram_path_matches_direct_path(rank, monkeypatch):
    monkeypatch.setattr("dtd_yolo.engine.optimizers.muon_adamw.has_fast_bfloat16", lambda _: False)
    torch.manual_seed(rank)
    square = torch.randn(2, 32, rank) @ torch.randn(2, rank, 32)
    wide = orthogonalize_matrices(nn.functional.pad(square, (0, 256)))
    assert torch.allclose(wide[..., :32], orthogonalize_matrices(square), atol=1e-3)
    assert not wide[..., 32:].any()


@pytest.mark.parametrize(
    ("is_supported", "expected"), [(True, torch.bfloat16), (False, torch.float)]
)
def test_bfloat16_optim_wrapper_autocasts_layers_but_keeps_head_outputs_in_float32(
    is_supported, expected, monkeypatch
):
    monkeypatch.setattr(bfloat16_optim_wrapper, "has_fast_bfloat16", lambda _: is_supported)
    head = MODELS.build(
        {
            "type": "YOLOXHead",
            "num_classes": 1,
            "in_channels": 8,
            "feat_channels": 8,
            "strides": [8],
        }
    )
    wrapper = bfloat16_optim_wrapper.Bfloat16OptimWrapper(torch.optim.SGD(head.parameters(), 0.1))
    features = torch.randn(2, 8, 4, 4)
    with wrapper.optim_context(head):
        layer_output = head.multi_level_conv_cls[0](features)
        head_outputs = head([features])
    assert layer_output.dtype == expected
    assert {level.dtype for output in head_outputs for level in output} == {torch.float}
