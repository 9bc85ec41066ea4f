"""MMDetection's inference APIs and analysis functions, on the packaged pipelines."""

import runpy
from pathlib import Path

import mmdet
import pytest
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmdet.evaluation import DumpDetResults

from dtd_yolo.checkpoint.safe_loading import load_from_file
from dtd_yolo.checkpoint.stored_config import parse_stored_config
from dtd_yolo.media.images import read_image
from tests.datasets.helpers import build_dataset, load_packaged_config

ANALYSIS_TOOLS = Path(mmdet.__file__).parent / ".mim" / "tools" / "analysis_tools"
SCENE_PATH = Path(__file__).parents[1] / "stored_formats" / "1" / "scene.png"
SCENE_OBJECT_COUNT = 2


@pytest.fixture(scope="module")
def detector(checkpoint):
    cfg = load_packaged_config("dtd-fast")
    cfg.model = parse_stored_config(load_from_file(str(checkpoint), "cpu")["meta"]["cfg"])["model"]
    return init_detector(cfg, str(checkpoint), palette="random", device="cpu")


@pytest.mark.parametrize("image", [str(SCENE_PATH), read_image(SCENE_PATH)], ids=["path", "array"])
def test_mmdet_inference_apis_path_or_array_find_scene_objects(detector, checkpoint, image):
    test_pipeline = load_packaged_config("dtd-fast").test_dataloader.dataset.pipeline
    detector.cfg.test_dataloader.dataset.pipeline = test_pipeline  # The API modifies it.
    scores = inference_detector(detector, image).pred_instances.scores
    inferencer = DetInferencer(None, str(checkpoint), "cpu", palette="random", show_progress=False)
    assert (scores > 0.5).sum() == SCENE_OBJECT_COUNT
    assert inferencer(image)["predictions"][0]["scores"] == pytest.approx(scores.tolist())


def test_confusion_matrix_dumped_results_count_every_box(detector, synthetic_dataset):
    dataset_cfg = load_packaged_config("dtd-fast").test_dataloader.dataset
    dataset = build_dataset(dataset_cfg, data_root=synthetic_dataset, indices=4)
    dumper = DumpDetResults("results.pkl")
    for item in dataset:
        (data_sample,) = detector.test_step({key: [value] for key, value in item.items()})
        dumper.process({}, [data_sample.detach().to_dict()])
    script = runpy.run_path(str(ANALYSIS_TOOLS / "confusion_matrix.py"))
    matrix = script["calculate_confusion_matrix"](dataset, dumper.results, score_thr=0.5)
    box_count = sum(len(dataset.get_cat_ids(index)) for index in range(4))
    assert matrix[0].sum() == box_count
    assert matrix[0, 0] > box_count / 2
