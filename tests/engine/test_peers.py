"""MMDetection's own detectors and configs, trained and tested by this package."""

import math
from pathlib import Path

import pytest
import torch
from mmengine.fileio import load
from mmengine.structures import InstanceData

from dtd_yolo.checkpoint.metadata import read_checkpoint_config
from dtd_yolo.config.loading import load_config
from dtd_yolo.config.model_settings import set_num_classes
from dtd_yolo.media.images import read_image
from dtd_yolo.models.weights import build_model
from dtd_yolo.torch_inference.predictor import Predictor
from dtd_yolo.utils.config_tree import iter_config_dicts
from dtd_yolo.utils.resources import CONFIG_DIRECTORY
from tests.engine.tiny_runs import TINY_DATA, build_tiny_arguments, read_checkpoint
from tests.helpers import write_file

PEERS_FROM_SCRATCH = sorted(
    path.stem for path in CONFIG_DIRECTORY.glob("peers/*.py") if "pretrained" not in path.stem
)
PLAIN_YOLOX = """
_base_ = "mmdet::yolox/yolox_nano_8xb8-300e_coco.py"
model = dict(data_preprocessor=dict(batch_augments=None), test_cfg=dict(score_thr=0))
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="Mosaic", img_scale=(96, 96)),
            dict(type="Pad", size_divisor=32),
            dict(type="PackDetInputs"),
        ]
    )
)
resize = dict(type="Resize", scale=(96, 64))
val_dataloader = test_dataloader = dict(
    dataset=dict(pipeline=[dict(type="LoadImageFromFile"), resize, dict(type="PackDetInputs")])
)
"""
PLAIN_RETINANET = """
_base_ = "mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"
model = dict(
    backbone=dict(init_cfg=None, base_channels=8),
    neck=dict(in_channels=[8, 16, 32, 64], out_channels=8),
    bbox_head=dict(in_channels=8, feat_channels=8),
    test_cfg=dict(score_thr=0),
)
load = dict(type="LoadImageFromFile")
resize = dict(type="Resize", scale=(112, 80))
pack = dict(type="PackDetInputs")
train_dataloader = dict(dataset=dict(pipeline=[load, dict(type="LoadAnnotations"), resize, pack]))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[load, resize, pack]))
"""
COCO_SETTINGS = """
metainfo = dict(classes=("drone",))
for loader, split in ((train_dataloader, "train"), (val_dataloader, "val")):
    loader["dataset"].update(
        data_root="coco",
        ann_file=f"annotations/{split}.json",
        data_prefix=dict(img=""),
        metainfo=metainfo,
    )
val_evaluator = test_evaluator = dict(ann_file="coco/annotations/val.json")
"""
CROP_RECIPE = f"""
_base_ = [{str(CONFIG_DIRECTORY / "_base_/recipe_crops.py")!r}]
from mmengine.hub import get_config
"""
CENTERNET = """
model = get_config("mmdet::centernet/centernet_r18_8xb16-crop512-140e_coco.py").model
model.backbone.update(init_cfg=None, base_channels=8)
model.neck.update(in_channels=64, num_deconv_filters=(8, 8, 8))
model.bbox_head.update(in_channels=8, feat_channels=8)
"""
DINO = """
model = get_config("mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py").model
model.backbone.update(init_cfg=None, depth=18, base_channels=8)
model.neck.in_channels = [16, 32, 64]
model.encoder.num_layers = model.decoder.num_layers = 1
"""
SMALL_LOADER_OPTIONS = [
    f"{mode}_dataloader.{setting}"
    for mode in ("train", "val", "test")
    for setting in ("batch_size=2", "num_workers=0", "persistent_workers=False")
]


def assert_test_command_matches_predictor(dtd, config, *options):
    """Compare `dtd test CONFIG`, which resolves it, with `Predictor`, which uses the stored one."""
    flags = ["--out", "out.pkl", "--cfg-options", "test_dataloader.batch_size=1", *options]
    outcome = dtd("test", config, "run/best.pth", *flags)
    assert outcome.status == 0, outcome.err
    record = load("out.pkl")[0]
    expected = Predictor(Path("run/best.pth"), torch.device("cpu"))(
        read_image(Path(record["img_path"]))
    )
    assert len(expected)
    assert record["pred_instances"]["bboxes"].numpy() == pytest.approx(expected.boxes, abs=0.01)


@pytest.mark.parametrize("name", PEERS_FROM_SCRATCH)
def test_peer_config_trains_from_scratch_and_tests_with_fitted_anchors(name, dtd):
    option = f"model.test_cfg.{'rcnn.' * (name == 'faster-rcnn')}score_thr=0"
    steps = "train_dataloader.batch_sampler.steps=1"
    outcome = dtd(*build_tiny_arguments("run", option, steps, config=name, epochs=2))
    assert outcome.status == 0, outcome.err
    model_cfg = read_checkpoint_config(Path("run/best.pth"))["model"]
    assert all(section.get("type") != "Pretrained" for section in iter_config_dicts(model_cfg))
    assert_test_command_matches_predictor(dtd, name, option)


def test_crop_ssd_head_crop_without_objects_has_loss():
    set_num_classes(cfg := load_config("ssdlite"), 1)
    cfg.model.bbox_head.anchor_generator.anchor_sizes = [(size, size) for size in range(8, 20)]
    head = build_model(cfg.model).bbox_head
    scores, boxes = ([torch.zeros(1, 3 * width, 2, 2)] * 4 for width in (2, 4))
    empty = InstanceData(bboxes=torch.zeros(0, 4), labels=torch.zeros(0, dtype=torch.long))
    shapes = dict.fromkeys(("img_shape", "pad_shape"), (128, 128))
    (loss,) = head.loss_by_feat(scores, boxes, [empty], [shapes])["loss_cls"]
    assert loss.item() == pytest.approx(3 * math.log(2))


@pytest.mark.parametrize("text", [PLAIN_YOLOX, PLAIN_RETINANET], ids=["yolox", "retinanet"])
def test_plain_config_with_data_flag_trains_and_tests(text, dtd):
    config = write_file(Path("plain.py"), text)
    flags = ["--data", TINY_DATA, "--work-dir", "run", "--steps", 2]
    outcome = dtd("train", config, *flags, "--cfg-options", *SMALL_LOADER_OPTIONS)
    assert outcome.status == 0, outcome.err
    assert read_checkpoint("run/best.pth")["meta"]["dataset_meta"]["classes"] == ("drone",)
    assert_test_command_matches_predictor(dtd, config, *SMALL_LOADER_OPTIONS[-2:])


def test_plain_config_without_data_flag_uses_its_coco_dataset_and_metric(dtd):
    assert dtd("data", "convert", TINY_DATA, "--out", "coco").status == 0
    config = write_file(Path("plain.py"), PLAIN_RETINANET + COCO_SETTINGS)
    flags = ["--work-dir", "run", "--steps", 2, "--cfg-options", *SMALL_LOADER_OPTIONS]
    outcome = dtd("train", config, *flags)
    assert outcome.status == 0, outcome.err
    (report,) = dtd("test", "run/best.pth", "--json", "--show-dir", "shown").records
    expected = read_checkpoint("run/best.pth")["meta"]["val"]["coco/bbox_mAP"]
    assert report["coco/bbox_mAP"] == expected
    assert len(list(Path("shown").iterdir())) == 2


@pytest.mark.parametrize(
    ("text", "options"),
    [(CENTERNET, []), (DINO, ["model.num_queries=20", "model.test_cfg.max_per_img=20"])],
    ids=["centernet", "dino"],
)
def test_crop_recipe_centernet_and_dino_train_and_validate(text, options, dtd):
    config = write_file(Path("mine.py"), CROP_RECIPE + text)
    steps = "train_dataloader.batch_sampler.steps=1"
    outcome = dtd(*build_tiny_arguments("run", steps, *options, config=config))
    assert outcome.status == 0, outcome.err
    assert_test_command_matches_predictor(dtd, config, *options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "num_queries is 900, but a 64 px crop has only 85"),
        (["model.num_queries=85"], "max_per_img is 300"),
    ],
)
def test_crop_recipe_dino_with_too_many_queries_is_refused(options, message, dtd):
    config = write_file(Path("mine.py"), CROP_RECIPE + DINO)
    assert message in dtd(*build_tiny_arguments("run", *options, config=config)).err
