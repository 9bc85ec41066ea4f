import math
import os
import sys
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.runner import CheckpointLoader

from dtd_yolo import UserError
from dtd_yolo.checkpoint.metadata import read_checkpoint_config
from dtd_yolo.checkpoint.stored_config import format_stored_config, parse_stored_config
from tests.engine.tiny_runs import STORED_DIRECTORY, read_checkpoint
from tests.helpers import write_file


class DirectoryCreator:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.fixture
def marker_module(tmp_path, monkeypatch):
    write_file(tmp_path / "marker_module.py", "")
    monkeypatch.syspath_prepend(tmp_path)
    yield "marker_module"
    sys.modules.pop("marker_module", None)


@pytest.mark.parametrize("meta", [DirectoryCreator(), {"cfg": "import os; os.mkdir('executed')"}])
def test_checkpoint_loader_code_in_checkpoint_is_refused(meta):
    torch.save({"meta": meta, "state_dict": {}}, "bad.pth")
    with pytest.raises(UserError, match="carries code"):
        CheckpointLoader.load_checkpoint("bad.pth")
    assert not Path("executed").exists()


def test_load_from_file_truncated_file_is_named(checkpoint):
    with pytest.raises(UserError, match=r"cut\.pth: damaged"):
        read_checkpoint(write_file(Path("cut.pth"), checkpoint.read_bytes()[:5000]))


def test_det_inferencer_stored_custom_imports_are_not_imported(checkpoint, marker_module):
    from mmdet.apis import DetInferencer

    content = read_checkpoint(checkpoint)
    content["meta"]["cfg"] += (
        f"custom_imports = dict(imports=['dtd_yolo.training', {marker_module!r}])"
    )
    torch.save(content, "with_import.pth")
    inferencer = DetInferencer(None, "with_import.pth", device="cpu", show_progress=False)
    assert inferencer(str(STORED_DIRECTORY / "scene.png"))["predictions"][0]["bboxes"]
    assert marker_module not in sys.modules


@pytest.mark.parametrize(
    "text",
    [
        "model = dict(type='marker_module')",
        "model = dict(type='marker_module.Model')",
        "default_scope = 'marker_module'",
    ],
)
def test_parse_stored_config_importable_name_is_refused(text, marker_module):
    with pytest.raises(ValueError, match="import path"):
        parse_stored_config(text)
    assert marker_module not in sys.modules


@pytest.mark.parametrize(
    "value",
    [
        {"norm_type": math.inf, "bound": -math.inf},
        {"type": "mmyolo.YOLOv5Head"},
        {"type": "torch.nn.SiLU"},
        {"dataset_type": "my-set"},
        {"name": "{{ fileDirname }}", "single": (1,), 3: []},
    ],
)
def test_stored_config_plain_value_round_trips_through_both_readers(value):
    config = {"section": value}
    assert parse_stored_config(Config(config, format_python_code=False).pretty_text) == config
    assert parse_stored_config(format_stored_config(config)) == config
    assert Config.fromstring(format_stored_config(config), ".py").to_dict() == config


def test_parse_stored_config_nan_is_accepted():
    assert math.isnan(parse_stored_config("value = nan")["value"])


def test_read_checkpoint_config_newer_format_is_refused():
    torch.save({"meta": {"format_version": 99}}, "newer.pth")
    with pytest.raises(UserError, match="format version 99"):
        read_checkpoint_config(Path("newer.pth"))
