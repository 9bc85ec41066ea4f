from pathlib import Path

import pytest
import torch
from mmengine.dataset import DefaultSampler
from mmengine.evaluator import Evaluator
from mmengine.fileio import load
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData
from torch import distributed, multiprocessing

from dtd_yolo.metrics import DroneMetric
from dtd_yolo.utils.errors import UserError
from tests.datasets.helpers import build_dataset, write_coco_dataset

DRONE_BOX = [10, 10, 30, 20]
BIRD_BOX = [5, 5, 25, 25]
CROWD_BOX = [50, 30, 90, 60]
INSTANCES = [
    [(DRONE_BOX, 0, False), (CROWD_BOX, 0, True)],
    [(BIRD_BOX, 1, False)],
    [([40, 8, 60, 30], 0, False)],
]
# For each image's name, (box, label, score) rows. The one in the crowd is ignored, and the drone
# in the last image is missed: AP50 is 51/101 for drones and 1 for birds.
PREDICTIONS = {
    "0": [([55, 35, 65, 45], 0, 0.95), (DRONE_BOX, 0, 0.9)],
    "1": [(BIRD_BOX, 1, 0.6)],
    "2": [([0, 40, 10, 50], 0, 0.2)],
}
EXPECTED_AP50 = (51 / 101 + 1) / 2
PIPELINE = [
    {"type": "LoadImageFromFile"},
    {"type": "Resize", "scale_factor": 2.0},
    {"type": "PackDetInputs"},
]


@pytest.fixture(scope="module")
def data_root(tmp_path_factory):
    return write_coco_dataset(tmp_path_factory.mktemp("coco"), INSTANCES)


def build_frame_dataset(data_root, **arguments):
    dataset_cfg = {"type": "FrameDataset", "split": "all", "test_mode": True, "pipeline": PIPELINE}
    return build_dataset(dataset_cfg, data_root=data_root, **arguments)


def build_coco_dataset(data_root, pipeline):
    dataset_cfg = {"type": "CocoDataset", "ann_file": "test.json", "data_prefix": {"img": ""}}
    metainfo = {"classes": ("drone", "bird")}
    return build_dataset(
        dataset_cfg, data_root=data_root, metainfo=metainfo, pipeline=pipeline, test_mode=True
    )


def evaluate_predictions(dataset, metrics, label_mapping=(0, 1)):
    with DefaultScope.overwrite_default_scope("mmdet"):
        evaluator = Evaluator(metrics)
    evaluator.dataset_meta = dataset.metainfo
    for index in DefaultSampler(dataset, shuffle=False, seed=0):
        data_sample = dataset[index]["data_samples"]
        boxes, labels, scores = zip(*PREDICTIONS[Path(data_sample.img_path).stem], strict=True)
        data_sample.pred_instances = InstanceData(
            bboxes=torch.tensor(boxes, dtype=torch.float32),
            labels=torch.tensor([label_mapping[label] for label in labels]),
            scores=torch.tensor(scores),
        )
        evaluator.process([data_sample])
    return evaluator.evaluate(len(dataset))


@pytest.mark.parametrize(
    ("indices", "expected_ap"), [(None, EXPECTED_AP50), ([2, 1, 0], EXPECTED_AP50), ([1], 1)]
)
def test_drone_metric_any_selection_of_frames_scores_their_ground_truth(
    data_root, indices, expected_ap
):
    metrics = evaluate_predictions(build_frame_dataset(data_root, indices=indices), DroneMetric())
    assert metrics["drone/AP50"] == pytest.approx(expected_ap)


def test_drone_metric_annotations_loaded_before_resize_scores_original_boxes(data_root):
    pipeline = [PIPELINE[0], {"type": "LoadAnnotations"}, *PIPELINE[1:]]
    metrics = evaluate_predictions(build_frame_dataset(data_root, pipeline=pipeline), DroneMetric())
    assert metrics["drone/AP50"] == pytest.approx(EXPECTED_AP50)


def test_drone_metric_coco_dataset_equals_frame_dataset(data_root):
    dataset = build_coco_dataset(
        data_root, [*PIPELINE[:2], {"type": "LoadAnnotations"}, PIPELINE[2]]
    )
    expected = evaluate_predictions(build_frame_dataset(data_root), DroneMetric())
    assert evaluate_predictions(dataset, DroneMetric()) == expected


def test_drone_metric_without_ground_truth_is_refused(data_root):
    with pytest.raises(UserError, match="add LoadAnnotations"):
        evaluate_predictions(build_coco_dataset(data_root, PIPELINE), DroneMetric())


def test_evaluator_list_on_frame_dataset_agrees_with_coco_metric(data_root):
    metric_cfgs = [
        {"type": "DumpDetResults", "out_file_path": "results.pkl"},
        {"type": "CocoMetric"},
        {"type": "DroneMetric"},
    ]
    metrics = evaluate_predictions(build_frame_dataset(data_root), metric_cfgs)
    assert metrics["drone/AP50"] == pytest.approx(EXPECTED_AP50)
    assert metrics["coco/bbox_mAP_50"] == pytest.approx(EXPECTED_AP50, abs=0.001)
    assert [Path(record["img_path"]).stem for record in load("results.pkl")] == ["0", "1", "2"]


def test_drone_metric_loose_data_reports_center_ap_only(data_root):
    dataset = build_frame_dataset(data_root, data_options={"loose": [data_root]})
    metrics = evaluate_predictions(dataset, DroneMetric())
    assert metrics["drone/centre_AP"] == pytest.approx(EXPECTED_AP50)
    assert "drone/AP50" not in metrics


def test_drone_metric_evaluation_keeps_paths_and_scenes(data_root):
    dataset = build_frame_dataset(data_root)
    metric = DroneMetric()
    evaluate_predictions(dataset, metric)
    assert [(str(sample.path), sample.scene) for sample in metric.evaluation.samples] == [
        (data_info["img_path"], data_info["scene"]) for data_info in dataset.data_list
    ]


def test_drone_metric_model_classes_are_matched_by_name(data_root):
    metric = DroneMetric(model_classes=("kite", "bird", "drone"), prefix="val")
    metrics = evaluate_predictions(build_frame_dataset(data_root), metric, label_mapping=(2, 1))
    assert metrics["val/AP50"] == pytest.approx(EXPECTED_AP50)


def test_drone_metric_label_outside_classes_is_refused(data_root):
    with pytest.raises(UserError, match="predicts label 2"):
        evaluate_predictions(build_frame_dataset(data_root), DroneMetric(), label_mapping=(2, 1))


@pytest.mark.parametrize(
    ("arguments", "precision", "recall"),
    [({}, 1, 2 / 3), ({"score_thr": 0.1}, 2 / 3, 2 / 3), ({"min_score_thr": 0.8}, 1, 1 / 3)],
)
def test_drone_metric_threshold_sets_precision_and_recall(data_root, arguments, precision, recall):
    metrics = evaluate_predictions(build_frame_dataset(data_root), DroneMetric(**arguments))
    assert metrics["drone/precision"] == pytest.approx(precision)
    assert metrics["drone/recall"] == pytest.approx(recall)


def test_drone_metric_two_ranks_score_each_frame_once(data_root, tmp_path):
    dataset = build_frame_dataset(data_root)

    def evaluate_rank(rank):
        torch.set_num_threads(1)
        init_method = (tmp_path / "store").as_uri()
        distributed.init_process_group("gloo", init_method, rank=rank, world_size=2)
        metrics = evaluate_predictions(dataset, DroneMetric())
        assert metrics["drone/AP50"] == pytest.approx(EXPECTED_AP50)
        distributed.barrier()

    multiprocessing.start_processes(evaluate_rank, nprocs=2, start_method="fork")
