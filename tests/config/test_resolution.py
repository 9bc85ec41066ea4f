from pathlib import Path

import numpy as np
import pytest
from mmdet.registry import DATASETS

from dtd_yolo import UserError
from dtd_yolo.checkpoint.metadata import read_checkpoint_config
from dtd_yolo.config.loading import load_config
from dtd_yolo.config.resolution import load_resolved_config, resolve_config
from dtd_yolo.data.anchors import write_anchor_file
from dtd_yolo.training import CropDataset
from tests.data import writers
from tests.engine.tiny_runs import STORED_DIRECTORY, TINY_DATA, load_tiny_config
from tests.helpers import write_file

PEER_CHECKPOINT = str(STORED_DIRECTORY / "peer.pth")


@DATASETS.register_module(force=True)
class CropDatasetSubclass(CropDataset):
    pass


def get_anchor_sizes(config):
    return config["model"]["bbox_head"]["anchor_generator"]["anchor_sizes"]


@pytest.mark.parametrize("type_name", ["mmdet.CropDataset", "CropDatasetSubclass"])
def test_resolve_config_scoped_name_or_subclass_gets_data_and_collate(type_name):
    cfg = resolve_config(load_tiny_config(f"train_dataloader.dataset.type={type_name}")).cfg
    assert cfg.train_dataloader.dataset.data_root == [str(TINY_DATA)]
    assert cfg.train_dataloader.collate_fn == {"type": "collate_crops"}


def test_resolve_config_dataset_with_own_data_root_reads_it(synthetic_dataset):
    option = f"val_dataloader.dataset.data_root={synthetic_dataset}"
    cfg = resolve_config(load_tiny_config(option)).cfg
    assert cfg.train_dataloader.dataset.data_root == [str(TINY_DATA)]
    dataset = DATASETS.build({**cfg.val_dataloader.dataset, "pipeline": []})
    assert Path(dataset.get_data_info(0)["img_path"]).is_relative_to(synthetic_dataset)


def test_resolve_config_set_values_are_kept():
    options = [
        "train_dataloader.batch_sampler.preload=True",
        "train_dataloader.collate_fn.type=pseudo_collate",
        "train_dataloader.dataset.input_size=(96,64)",
    ]
    loader = resolve_config(load_tiny_config(*options)).cfg.train_dataloader
    assert loader.batch_sampler.preload is True
    assert loader.collate_fn.type == "pseudo_collate"
    assert loader.dataset.input_size == (96, 64)


def test_resolve_config_wrong_num_classes_is_refused():
    with pytest.raises(UserError, match=r"model.look_head.num_classes is 3"):
        resolve_config(load_tiny_config("model.look_head.num_classes=3"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], ("drone", "bird")), (["train_dataloader.dataset.metainfo.classes=[bird]"], ("bird",))],
)
def test_load_resolved_config_classes_and_anchors_come_from_few_boxes(options, expected, tmp_path):
    writers.write_coco(tmp_path, writers.SMALL_SET)
    cfg = load_resolved_config("dtd-yolov4-tiny", options, str(tmp_path))
    assert cfg.model.bbox_head.num_classes == len(expected)
    assert cfg.test_evaluator.model_classes == expected
    assert len(get_anchor_sizes(cfg)) == 9


def test_resolve_config_resolved_file_takes_other_data(synthetic_dataset):
    path = write_file(Path("resolved.py"), resolve_config(load_tiny_config()).cfg.pretty_text)
    cfg = load_resolved_config(str(path), data_root=str(synthetic_dataset))
    assert cfg.train_dataloader.dataset.data_root == [str(synthetic_dataset)]


def test_resolve_config_data_root_that_no_dataset_reads_is_refused():
    cfg = resolve_config(load_tiny_config()).cfg
    cfg.data_root = "other"
    with pytest.raises(UserError, match="nothing reads data_root"):
        resolve_config(cfg)


@pytest.mark.parametrize("value", [range(3), dict, {"type": "os.path.join"}])
def test_resolve_config_unstorable_value_is_refused(value):
    cfg = load_tiny_config()
    cfg.helper = value
    with pytest.raises(UserError, match="cannot store the config's helper"):
        resolve_config(cfg)


@pytest.mark.parametrize("training", [True, False])
def test_resolve_config_mmdet_head_takes_checkpoint_anchors(training, synthetic_dataset):
    cfg = load_resolved_config(
        "yolov3-mobilenetv2", [], str(synthetic_dataset), None, PEER_CHECKPOINT, training
    )
    assert get_anchor_sizes(cfg) == get_anchor_sizes(read_checkpoint_config(PEER_CHECKPOINT))


def test_resolve_config_evaluation_with_other_anchors_is_refused():
    write_anchor_file(Path("anchors.json"), np.full((9, 2), 5.0))
    option = "model.bbox_head.anchor_generator.anchor_file=anchors.json"
    with pytest.raises(UserError, match="the checkpoint was trained with"):
        load_resolved_config(
            "yolov3-mobilenetv2", [option], str(TINY_DATA), None, PEER_CHECKPOINT, training=False
        )


def test_resolve_config_plain_config_without_its_data_suggests_data_flag():
    path = write_file(Path("plain.py"), '_base_ = "mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"')
    with pytest.raises(UserError, match="--data"):
        resolve_config(load_config(str(path)))
