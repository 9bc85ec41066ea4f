import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from mmdet.registry import MODELS

from dtd_yolo import Detector
from dtd_yolo.checkpoint.metadata import get_checkpoint_config
from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.checkpoint.stored_config import format_stored_config
from dtd_yolo.data.loading import load_data
from dtd_yolo.export.graph import OnnxExportWrapper
from dtd_yolo.export.onnx_export import export_onnx
from dtd_yolo.export.quantization import quantize_model
from dtd_yolo.utils.resources import find_config
from tests.helpers import write_file
from tests.models.builders import build_small_model, load_small_config, save_checkpoint

STORED_DIRECTORY = Path(__file__).parents[1] / "stored_formats" / "1"
SCENE_PATH = STORED_DIRECTORY / "scene.png"
# It multiplies by 1, so the stored weights still detect, but it needs a real tensor.
CUSTOM_MODULE = """
import torch
from mmdet.registry import MODELS

@MODELS.register_module()
class UnitGate(torch.nn.Module):
    def __init__(self, in_channels):
        super().__init__()

    def forward(self, features):
        return features * (features.mean((2, 3), keepdim=True).abs() + 30).sigmoid()
"""


def copy_with_config_edit(path, edit_config):
    """Copy a checkpoint to the working directory, with `edit_config` applied to its config."""
    checkpoint = load_from_file(str(path))
    config = get_checkpoint_config(checkpoint, path)
    edit_config(config)
    checkpoint["meta"]["cfg"] = format_stored_config(config)
    torch.save(checkpoint, "edited.pth")
    return "edited.pth"


def evaluate_model(dtd, path, data):
    (report,) = dtd("test", path, "--data", data, "--json").records
    return report


def test_export_float_model_scores_as_checkpoint(checkpoint, float_model, synthetic_dataset, dtd):
    expected = evaluate_model(dtd, checkpoint, synthetic_dataset)
    actual = evaluate_model(dtd, float_model, synthetic_dataset)
    assert expected["AP50"] > 0.8
    assert actual["AP50"] == pytest.approx(expected["AP50"], abs=0.002)
    assert actual["score_thr"] == expected["score_thr"]


def test_export_input_size_is_applied_as_in_checkpoint(checkpoint, synthetic_dataset, dtd):
    path = copy_with_config_edit(
        checkpoint,
        lambda config: config["model"]["data_preprocessor"].update(input_size=(280, 200)),
    )
    assert dtd("export", path, "--out", "m.onnx").status == 0
    assert tuple(Detector("m.onnx").metadata.input_size) == (280, 200)
    expected = evaluate_model(dtd, path, synthetic_dataset)["AP50"]
    assert expected > 0.3
    assert evaluate_model(dtd, "m.onnx", synthetic_dataset)["AP50"] == pytest.approx(
        expected, abs=0.002
    )


@pytest.mark.parametrize("name", ["best.pth", "paper.pth"])
def test_export_custom_block_needs_config_and_then_detects(name, dtd, monkeypatch, request):
    def add_custom_block(config):
        config["custom_imports"] = {"imports": ["dtd_yolo.training", "unit_gate"]}
        config["model"]["backbone"]["plugins"] = [{"cfg": {"type": "UnitGate"}}]

    path = copy_with_config_edit(STORED_DIRECTORY / name, add_custom_block)
    write_file(Path("unit_gate.py"), CUSTOM_MODULE)
    write_file(
        Path("custom.py"),
        f"_base_ = [{str(find_config('dtd-fast'))!r}]\n"
        "custom_imports = dict(imports=['dtd_yolo.training', 'unit_gate'])\n",
    )
    monkeypatch.syspath_prepend(Path.cwd())
    request.addfinalizer(lambda: sys.modules.pop("unit_gate", None))
    request.addfinalizer(lambda: MODELS.module_dict.pop("UnitGate", None))

    error_output = dtd("export", path, "--out", "m.onnx").err
    assert "needs UnitGate" in error_output
    assert "--config FILE" in error_output
    assert "unit_gate" not in sys.modules

    assert dtd("export", path, "--config", "custom.py", "--out", "m.onnx").status == 0
    expected = Detector(STORED_DIRECTORY / name, 0.3, device="cpu")(SCENE_PATH)
    assert len(expected) == 2
    assert Detector("m.onnx", 0.3)(SCENE_PATH).boxes == pytest.approx(expected.boxes, abs=0.05)


@pytest.mark.parametrize("flags", [(), ("--frame-size", 96, 64)], ids=["dynamic", "static"])
def test_export_untrained_model_with_tied_proposals_succeeds(flags, dtd):
    path = save_checkpoint("new.pth", build_small_model("dtd-fast"), load_small_config("dtd-fast"))
    outcome = dtd("export", path, "--out", "m.onnx", *flags)
    assert outcome.status == 0, outcome.err
    assert "only scores were compared" in outcome.err


def test_export_mmdet_head_raises(dtd):
    assert "not a YOLOV3" in dtd("export", STORED_DIRECTORY / "peer.pth", "--out", "m.onnx").err


@pytest.mark.parametrize("factors", [(1.1, 1), (1, 0.9)], ids=["boxes", "scores"])
def test_export_differing_outputs_fail_and_keep_existing_file(
    factors, checkpoint, dtd, monkeypatch
):
    def scale_outputs(wrapper, frame):
        boxes, scores = forward(wrapper, frame)
        return boxes * factors[0], scores * factors[1]

    forward = OnnxExportWrapper.forward
    monkeypatch.setattr(OnnxExportWrapper, "forward", scale_outputs)
    out = write_file(Path("m.onnx"), "old")
    outcome = dtd("export", checkpoint, "--out", out, "--overwrite")
    assert outcome.status == 1
    assert "differs from the checkpoint" in outcome.err
    assert out.read_text() == "old"


@pytest.fixture(scope="module")
def int8_model(checkpoint, synthetic_dataset):
    path = checkpoint.with_name("int8.onnx")
    export_onnx(checkpoint, path, load_data(synthetic_dataset), int8=True, max_drop=10)
    return path


def test_export_int8_has_valid_7_bit_weights(int8_model, float_model):
    onnx.checker.check_model(int8_model)
    initializers = onnx.load(int8_model).graph.initializer
    weights = [tensor for tensor in initializers if tensor.data_type == tensor.INT8]
    assert (
        max(abs(onnx.numpy_helper.to_array(weight).astype(int)).max() for weight in weights) <= 64
    )
    assert int8_model.stat().st_size < 0.6 * float_model.stat().st_size


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_export_int8_scores_match_float(backend, int8_model, float_model, synthetic_dataset):
    images = sorted(synthetic_dataset.glob("images/val/*"))
    expected = Detector(float_model).batch(images)
    actual = Detector(int8_model, 0.05, backend).batch(images)
    errors = [
        abs(int8_detections.scores[0] - float_detections.scores[0])
        for int8_detections, float_detections in zip(actual, expected, strict=True)
        if float_detections
    ]
    assert len(errors) >= 8
    assert np.median(errors) < 0.05


def test_export_int8_without_vnni_gives_same_scores(int8_model, synthetic_dataset, dtd):
    def get_top_scores(output):
        return [
            max((detection["score"] for detection in record["detections"]), default=0.3)
            for record in map(json.loads, output.splitlines())
        ]

    arguments = ["detect", synthetic_dataset / "images/val", "--model", int8_model]
    arguments += ["--json", "--score-thr=0.3"]
    avx2_output = subprocess.check_output(
        [sys.executable, "-m", "dtd_yolo", *arguments],
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"},
        timeout=300,
    )
    expected = get_top_scores(dtd(*arguments).out)
    assert max(expected) > 0.5
    assert get_top_scores(avx2_output) == pytest.approx(expected, abs=0.02)


def test_export_int8_past_max_drop_writes_nothing(checkpoint, synthetic_dataset, dtd, monkeypatch):
    def quantize_to_zeros(model, frames):
        quantized = quantize_model(model, frames)
        for tensor in quantized.graph.initializer:
            if tensor.data_type == tensor.INT8:
                zeros = np.zeros(tensor.dims, np.int8)
                tensor.CopyFrom(onnx.numpy_helper.from_array(zeros, tensor.name))
        return quantized

    monkeypatch.setattr("dtd_yolo.export.onnx_export.quantize_model", quantize_to_zeros)
    outcome = dtd("export", checkpoint, "--out", "m.onnx", "--int8", "--data", synthetic_dataset)
    assert "points of AP50 on val" in outcome.err
    assert os.listdir() == []


def test_export_checkpoint_has_half_precision_and_same_detections(checkpoint, dtd):
    assert dtd("export", checkpoint, "--out", "half.pth").status == 0
    assert load_from_file("half.pth")["state_dict"]["backbone.stem.conv.weight"].dtype == torch.half
    expected = Detector(checkpoint, device="cpu")(SCENE_PATH)
    assert len(expected) == 2
    assert Detector("half.pth", device="cpu")(SCENE_PATH).boxes == pytest.approx(
        expected.boxes, abs=0.1
    )


def test_export_checkpoint_omits_local_paths(checkpoint, dtd):
    def add_paths(config):
        config.update(data_root=["/private/sky"], work_dir="/private/run")
        init_cfg = {"type": "Pretrained", "checkpoint": "/private/start.pth"}
        config["model"]["backbone"]["init_cfg"] = init_cfg

    assert (
        dtd("export", copy_with_config_edit(checkpoint, add_paths), "--out", "half.pth").status == 0
    )
    assert "/private" not in str(load_from_file("half.pth")["meta"])


def test_export_onto_checkpoint_raises(checkpoint, dtd):
    assert "the checkpoint itself" in dtd("export", checkpoint, "--out", checkpoint).err


@pytest.mark.parametrize("name", ["m.onnx", "half.pth"])
def test_export_keeps_split_settings(name, checkpoint, synthetic_dataset, dtd):
    def set_split(config):
        config["data_options"]["split_by"] = "paper-70-30"

    assert dtd("export", copy_with_config_edit(checkpoint, set_split), "--out", name).status == 0
    assert evaluate_model(dtd, name, synthetic_dataset)["images"] == 24
