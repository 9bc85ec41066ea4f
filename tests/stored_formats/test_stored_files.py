"""Files as each format version wrote them. Never change one: a new version gets a new directory."""

import json
import shutil
from operator import itemgetter
from pathlib import Path

import pytest
import torch

from dtd_yolo import Detector, Watcher
from dtd_yolo.checkpoint import migration
from dtd_yolo.data import anchors
from dtd_yolo.media.images import read_image
from dtd_yolo.structures import model_metadata
from dtd_yolo.torch_inference.predictor import Predictor
from dtd_yolo.utils.resources import DEFAULT_MODEL_PATH
from tests.engine.tiny_runs import TINY_DATA, TINY_MODEL_OPTIONS, read_checkpoint
from tests.helpers import read_directory_files, write_timed_video
from tests.monitoring.scenes import RedPixelBackend, make_flight_frames

STORED_ROOT = Path(__file__).parent


def parametrize_versions(name):
    """Run a test for each version's directory that has the file `name`."""
    directories = sorted(path.parent for path in STORED_ROOT.glob(f"[0-9]*/{name}"))
    return pytest.mark.parametrize("directory", directories, ids=lambda path: path.name)


@pytest.mark.parametrize(
    ("module", "name"),
    [(migration, "last.pth"), (model_metadata, "model.onnx"), (anchors, "anchors.json")],
)
def test_format_version_current_has_stored_file(module, name):
    assert (STORED_ROOT / str(module.FORMAT_VERSION) / name).exists()


@parametrize_versions("found.json")
@pytest.mark.parametrize("name", ["best.pth", "model.onnx"])
def test_detector_stored_model_gives_stored_detections(directory, name):
    expected = json.loads((directory / "found.json").read_text())[name]
    records = Detector(directory / name, device="cpu")(directory / "scene.png").to_records()
    assert len(records) == 2
    get_box = itemgetter("box")
    pairs = zip(sorted(records, key=get_box), sorted(expected, key=get_box), strict=True)
    for record, expected_record in pairs:
        assert record["label"] == expected_record["label"]
        # INT8 rounds differently from one CPU to another.
        assert record["box"] == pytest.approx(expected_record["box"], abs=1)
        assert record["score"] == pytest.approx(expected_record["score"], abs=0.05)


@parametrize_versions("best.pth")
def test_test_command_stored_checkpoint_keeps_its_accuracy(directory, synthetic_dataset, dtd):
    (report,) = dtd("test", directory / "best.pth", "--data", synthetic_dataset, "--json").records
    assert report["AP50"] > 0.8


@parametrize_versions("anchors.json")
def test_read_anchor_file_stored_file_matches_stored_model(directory):
    stored = anchors.read_anchor_file(directory / "anchors.json").ravel()
    levels = Detector(directory / "model.onnx").metadata.anchors
    assert stored == pytest.approx([side for (anchor,) in levels for side in anchor])


def assert_reference_detections(detections, directory, name, box_tolerance, score_tolerance):
    expected = json.loads((directory / "reference_detections.json").read_text())[name]
    assert detections.labels == [record["label"] for record in expected]
    for actual, record in zip(detections.to_records(), expected, strict=True):
        assert actual["box"] == pytest.approx(record["box"], abs=box_tolerance)
        assert actual["score"] == pytest.approx(record["score"], abs=score_tolerance)


@pytest.mark.parametrize(
    "name", ["1/last.pth", "1/last_budget.pth", "1/paper.pth", "1/peer.pth", "2/last.pth"]
)
def test_predictor_stored_checkpoint_gives_reference_detections(name):
    path = STORED_ROOT / name
    detections = Predictor(path, torch.device("cpu"))(read_image(STORED_ROOT / "1/scene.png"))
    assert_reference_detections(detections[:3], path.parent, path.name, 0.05, 0.002)


@pytest.mark.parametrize(
    ("name", "tolerances"), [("dtd-fast.pth", (0.05, 0.002)), ("dtd-fast.onnx", (1.5, 0.1))]
)
def test_detector_default_model_gives_reference_detections(name, tolerances):
    detector = Detector(DEFAULT_MODEL_PATH.with_name(name), 0.3, device="cpu")
    detections = detector(STORED_ROOT / "1" / "scene.png")
    assert_reference_detections(detections, STORED_ROOT / "1", name, *tolerances)


# The options of the interrupted runs that wrote `last.pth` and `last_budget.pth`.
RUN_OPTIONS = [
    "train_dataloader.batch_size=8",
    "train_dataloader.batch_sampler.crop_size=64",
    "default_hooks.mining.interval=1",
    "default_hooks.mining.megapixels=0.2",
    *TINY_MODEL_OPTIONS,
]
EPOCH_OPTIONS = [
    "train_dataloader.batch_sampler.steps=30",
    "train_cfg.max_epochs=3",
    "train_cfg.val_interval=1",
]
BUDGET_OPTIONS = ["train_dataloader.batch_sampler.steps=10", "--steps=48"]


@pytest.mark.parametrize(
    ("name", "options", "stored_epoch", "final_iteration"),
    [
        ("1/last.pth", EPOCH_OPTIONS, 2, 90),
        ("1/last_budget.pth", BUDGET_OPTIONS, 6, 48),
        ("2/last.pth", BUDGET_OPTIONS, 11, 48),
    ],
)
def test_train_stored_run_resumes(name, options, stored_epoch, final_iteration, dtd):
    Path("run").mkdir()
    shutil.copy(STORED_ROOT / name, "run/last.pth")
    arguments = ["--data", TINY_DATA, "--work-dir", "run", "--resume"]
    outcome = dtd("train", "dtd-fast", *arguments, "--cfg-options", *RUN_OPTIONS, *options)
    assert f"Resuming after epoch {stored_epoch}" in outcome.err
    assert read_checkpoint("run/best.pth")["meta"]["iter"] == final_iteration


@parametrize_versions("site")
def test_watcher_stored_site_file_keeps_every_setting(directory, monkeypatch):
    for name in ("ALARM_TOKEN", "GATE_PASSWORD"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("ALARM_URL", "http://192.0.2.20/alarm")
    shutil.copytree(directory, "copy")
    write_timed_video(Path("copy/site/flight.mp4"), make_flight_frames(2))
    site = Watcher(config="copy/site/site.toml").site
    gate, *others = site.cameras
    assert (site.max_gb, site.fps, site.sensitivity, site.threads) == (5, 10, 0.6, 1)
    assert site.webhook_headers == {"Authorization": "Bearer secret"}
    assert (gate.name, gate.sensitivity, gate.fps, len(gate.ignore)) == ("gate", 0.4, 5, 2)
    assert [camera.name for camera in others] == ["0", "copy/site/flight.mp4"]


@parametrize_versions("site")
def test_watcher_stored_alarm_directory_is_extended(directory):
    directory = shutil.copytree(directory / "site" / "output", Path("output"))
    stored_files = read_directory_files(directory)
    video = write_timed_video(Path("flight.mp4"), make_flight_frames(40, size=(160, 128)))
    events = list(Watcher(video, model=RedPixelBackend(), out=directory))
    assert [event["event"] for event in events] == ["start", "end"]
    new_lines = "".join(json.dumps(event) + "\n" for event in events).encode()
    stored_files[directory / "events.jsonl"] += new_lines
    assert read_directory_files(directory).items() >= stored_files.items()
