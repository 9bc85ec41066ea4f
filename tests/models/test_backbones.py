import pytest
import torch
from mmdet.registry import MODELS

from dtd_yolo import UserError
from dtd_yolo.models import SqueezeExcitation

BACKBONES = [
    {"type": "DenseBackbone", "channels": (8, 16, 16, 16), "depths": (1, 1, 1)},
    {"type": "DTDShuffleNetV2", "stage_blocks": (1, 1, 1)},
    {"type": "CSPDarknetTiny"},
    {"type": "ShortResNet", "base_channels": 8, "stem_channels": 8},
]
parametrize_backbone = pytest.mark.parametrize("cfg", BACKBONES, ids=lambda cfg: cfg["type"])
ATTENTION = {"type": "SqueezeExcitation"}


def run_backward_pass(backbone):
    sum(level.square().mean() for level in backbone(torch.rand(2, 3, 64, 64))).backward()


def find_attention_layers(backbone):
    return [module for module in backbone.modules() if isinstance(module, SqueezeExcitation)]


@parametrize_backbone
def test_backbone_frozen_stages_keep_early_weights_and_statistics(cfg):
    frozen_counts = []
    for frozen_stages in (-1, 0, 1):
        backbone = MODELS.build(cfg | {"frozen_stages": frozen_stages})
        backbone.train()
        run_backward_pass(backbone)
        norms = [
            module for module in backbone.modules() if isinstance(module, torch.nn.BatchNorm2d)
        ]
        is_frozen = [norm.weight.grad is None for norm in norms]
        assert is_frozen == sorted(is_frozen, reverse=True)
        assert [norm.num_batches_tracked.item() == 0 for norm in norms] == is_frozen
        frozen_counts.append(sum(is_frozen))
    assert 0 == frozen_counts[0] < frozen_counts[1] < frozen_counts[2] < len(norms)


@parametrize_backbone
def test_backbone_norm_eval_keeps_statistics(cfg):
    backbone = MODELS.build(cfg | {"norm_eval": True})
    backbone.train()
    run_backward_pass(backbone)
    counts = [count for name, count in backbone.named_buffers() if name.endswith("tracked")]
    assert set(map(int, counts)) == {0}


@parametrize_backbone
def test_backbone_plugin_in_selected_stages_gets_gradients(cfg):
    backbone = MODELS.build(cfg | {"plugins": [{"cfg": ATTENTION, "stages": (False, True, True)}]})
    run_backward_pass(backbone)
    layers = find_attention_layers(backbone)
    assert [bool(layer.conv2.conv.bias.grad.any()) for layer in layers] == [True, True]


@pytest.mark.parametrize(
    ("cfg", "position", "expected_count"),
    list(
        zip(
            BACKBONES,
            ["after_conv1", "after_conv3", "after_conv3", "after_conv2"],
            [2, 2, 1, 2],
            strict=True,
        )
    ),
)
def test_backbone_plugin_after_convolution_runs_in_each_block(cfg, position, expected_count):
    plugin = {"cfg": ATTENTION, "stages": (True, False, False), "position": position}
    backbone = MODELS.build(cfg | {"plugins": [plugin]})
    run_backward_pass(backbone)
    layers = find_attention_layers(backbone)
    assert [bool(layer.conv2.conv.bias.grad.any()) for layer in layers] == [True] * expected_count


@parametrize_backbone
def test_backbone_plugin_keeps_keys_of_pretrained_weights(cfg):
    backbone = MODELS.build(cfg | {"plugins": [{"cfg": {"type": "ContextBlock", "ratio": 0.25}}]})
    assert backbone.state_dict().keys() > MODELS.build(cfg).state_dict().keys()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"plugins": [{"cfg": ATTENTION, "position": "after_conv3"}]}, "after_stage, after_conv1"),
        ({"plugins": [{"cfg": ATTENTION, "stages": (True,) * 4}]}, "stages needs 3 values"),
        ({"plugins": [{"cfg": {"type": "NoSuchBlock"}}]}, "NoSuchBlock is not registered"),
        ({"plugins": [ATTENTION]}, r"plugins\[0\].type is not supported"),
        ({"frozen_stages": 4}, "frozen_stages must be -1 to 3"),
    ],
)
def test_backbone_invalid_setting_raises(settings, message):
    with pytest.raises(UserError, match=message):
        MODELS.build(BACKBONES[0] | settings)
