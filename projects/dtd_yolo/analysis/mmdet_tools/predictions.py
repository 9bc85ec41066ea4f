"""The adapters for `confusion_matrix.py` and `analyze_results.py`, which read dumped predictions.

Both scripts pair predictions with the test dataset by position, and labels with its classes by
index. `dtd test` can omit images, and a model can have other classes than the data.
"""

import pickle
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from mmdet.registry import DATASETS
from mmengine.config import Config
from mmengine.registry import DefaultScope

from dtd_yolo.analysis.mmdet_tools.script import AnalysisScript
from dtd_yolo.config.sections import builds_subclass
from dtd_yolo.datasets import FrameDataset
from dtd_yolo.evaluation.detection_evaluation import match_classes
from dtd_yolo.utils.errors import UserError

# The script's figure is half an inch wide per class, which is illegible for a few classes.
MIN_FIGURE_WIDTH_INCHES = 5
LOADING_PIPELINE = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations"}]


def _read_predictions(path: Path) -> list[dict[str, Any]]:
    message = f"{path} has no predictions; write them with `tools/test.py --out FILE.pkl`"
    if path.suffix not in (".pkl", ".pickle"):
        raise UserError(message)
    try:
        records = pickle.loads(path.read_bytes())
        if records and all("pred_instances" in record for record in records):
            return records
    except (pickle.UnpicklingError, EOFError, TypeError):
        pass
    raise UserError(message)


def _merge_classes(model_classes: Sequence[str], data_classes: Sequence[str]) -> tuple[str, ...]:
    """Return the model's classes under the data's names, and then the data's other classes."""
    data_labels = match_classes(model_classes, data_classes or model_classes)
    names = [
        data_classes[label] if data_classes and label >= 0 else model_class
        for model_class, label in zip(model_classes, data_labels, strict=True)
    ]
    return (*names, *(name for name in data_classes if name not in names))


def _align_test_dataset(cfg: Config, prediction_path: Path) -> None:
    """Set the test dataset's `indices` and classes to those of the dumped predictions."""
    records = _read_predictions(prediction_path)
    dataset_cfg = cfg.test_dataloader.dataset
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope", "mmdet")):
        if not builds_subclass(dataset_cfg, DATASETS, FrameDataset):
            return
        dataset_cfg.update(split="all", max_frames=None, exclude_paths=None, indices=None)
        dataset = DATASETS.build(dataset_cfg)
    indices_by_path = {
        dataset.get_data_info(index)["img_path"]: index for index in range(len(dataset))
    }
    for record in records:
        if record["img_path"] not in indices_by_path:
            raise UserError(
                f"{prediction_path} has predictions for {record['img_path']}, which is not in the"
                " data; give the same --data and data options as to tools/test.py"
            )
    dataset_cfg.indices = [indices_by_path[record["img_path"]] for record in records]
    if model_classes := records[0].get("classes"):
        dataset_cfg.metainfo = {
            "classes": _merge_classes(model_classes, dataset.metainfo["classes"])
        }


def enlarge_figure(figure: Figure) -> None:
    scale = max(1, MIN_FIGURE_WIDTH_INCHES / figure.get_figwidth())
    figure.set_size_inches(*(scale * figure.get_size_inches()))


def plot_confusion_matrix(script: AnalysisScript, cfg: Config) -> None:
    _align_test_dataset(cfg, Path(script.args.prediction_path))
    figure_hook = f"{__name__}:{enlarge_figure.__name__}"
    # The script divides by zero for a class without boxes, and handles the result.
    with pyplot.rc_context({"figure.hooks": [figure_hook]}), np.errstate(invalid="ignore"):
        script.run_with_config(cfg)


def analyze_results(script: AnalysisScript, cfg: Config) -> None:
    _align_test_dataset(cfg, Path(script.args.prediction_path))
    # The script takes the loading transforms from the training pipeline. It also builds a Runner
    # in its output directory, of which it uses only the test evaluator.
    script_cfg = {
        **{key: cfg[key] for key in ("model", "test_dataloader", "test_evaluator", "test_cfg")},
        "default_scope": cfg.get("default_scope", "mmdet"),
        "log_level": "ERROR",
        "train_dataloader": {"dataset": {"type": "FrameDataset", "pipeline": LOADING_PIPELINE}},
        "train_cfg": {},
        "optim_wrapper": {},
    }
    # Forking a process pool for every image takes far longer than scoring that image.
    script.module.Pool = ThreadPool
    script.run_with_config(Config(script_cfg))
