"""The traced graph computes what the model does, with or without each optimization."""

import numpy as np
import onnx
import onnxruntime
import pytest
from mmdet.registry import MODELS
from torch import nn

from dtd_yolo.export.graph import trace_model
from dtd_yolo.export.quantization import quantize_model
from dtd_yolo.models import DenseBackbone, DTDShuffleNetV2
from dtd_yolo.torch_inference.pytorch_backend import predict_frame
from tests.helpers import make_random_image
from tests.models.builders import build_small_model, calibrate_batch_norm

# Both sides need padding, but less than a cell: padded cells would tie as proposals.
FRAME = make_random_image(0, (93, 125))
SMALL_SHUFFLENET = {"backbone.stage_blocks": (1, 1, 1)}
ATTENTION = {"cfg": {"type": "SqueezeExcitation"}}


@MODELS.register_module(force=True)
class PreActivationBlock(nn.Module):
    """Declares a convolution and then a batch norm, but applies them in the other order."""

    def __init__(self, in_channels):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, in_channels, 1)
        self.norm = nn.BatchNorm2d(in_channels)

    def forward(self, features):
        return features + self.conv(self.norm(features).relu())


@MODELS.register_module(force=True)
class CenteringBackbone(DenseBackbone):
    def forward(self, images):
        return super().forward(images - 0.5)


@MODELS.register_module(force=True)
class ScalingShuffleNet(DTDShuffleNetV2):
    def forward(self, images):
        return tuple(level * 0.5 for level in super().forward(images))


def run_graph(graph):
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(None, {"frame": FRAME[None]})


def trace_and_compare(name, changes):
    """Return the graph, having checked its outputs against the model's."""
    model = calibrate_batch_norm(build_small_model(name, changes))
    graph = trace_model(model)
    for actual, expected in zip(run_graph(graph), predict_frame(model, FRAME), strict=True):
        np.testing.assert_allclose(actual[0], expected, rtol=1e-3, atol=1e-3 * expected.mean())
    return graph


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("e_shufflenet", SMALL_SHUFFLENET | {"bbox_head.num_classes": 2}),
        ("dtd-yolov4-tiny", SMALL_SHUFFLENET),
        ("dtd-fast", {"look_head.num_classes": 2}),
        ("dtd-fast", {"bbox_head.bbox_coder": {"type": "DeltaXYWHBBoxCoder"}}),
    ],
)
def test_trace_model_packaged_network_has_no_batch_norm_or_shuffle(name, changes, capsys):
    nodes = trace_and_compare(name, changes).graph.node
    stage_op_types = {node.op_type for node in nodes if "stages" in node.name}
    assert "Skipping" not in capsys.readouterr().err
    assert "BatchNormalization" not in {node.op_type for node in nodes}
    assert "Conv" in stage_op_types
    assert stage_op_types.isdisjoint({"Transpose", "Gather"})


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("d_subpixel", {"backbone.plugins": [ATTENTION]}),
        ("dtd-fast", {"backbone.plugins": [ATTENTION], "look_head.backbone.plugins": [ATTENTION]}),
        ("dtd-fast", {"look_head.backbone.plugins": [ATTENTION | {"position": "after_conv2"}]}),
        ("dtd-fast", {"backbone.plugins": [{"cfg": {"type": "ContextBlock", "ratio": 0.25}}]}),
        ("dtd-fast", {"backbone.plugins": [{"cfg": {"type": "PreActivationBlock"}}]}),
        (
            "g_shuffle-head",
            SMALL_SHUFFLENET
            | {
                "backbone.plugins": [
                    ATTENTION,
                    ATTENTION | {"position": "after_conv2", "stages": (True, False, False)},
                    ATTENTION | {"position": "after_conv3", "stages": (False, True, False)},
                ]
            },
        ),
    ],
)
def test_trace_model_plugin_keeps_every_optimization(name, changes, capsys):
    trace_and_compare(name, changes)
    assert "Skipping" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "changes", "optimization"),
    [
        ("dtd-fast", {"backbone.type": "CenteringBackbone"}, "stem folding"),
        ("g_shuffle-head", SMALL_SHUFFLENET | {"backbone.type": "ScalingShuffleNet"}, "shuffle"),
    ],
)
def test_trace_model_incompatible_backbone_skips_optimization(name, changes, optimization, capsys):
    trace_and_compare(name, changes)
    assert f"Skipping {optimization}" in capsys.readouterr().err


def test_quantize_model_unfolded_stem_with_plugin_stays_close():
    changes = {"backbone.type": "CenteringBackbone", "backbone.plugins": [ATTENTION]}
    graph = trace_and_compare("dtd-fast", changes)
    expected_scores = run_graph(graph)[1]
    quantized = quantize_model(graph, iter([FRAME]))
    onnx.checker.check_model(quantized)
    assert run_graph(quantized)[1].max() == pytest.approx(expected_scores.max(), rel=0.1)
