"""The MMEngine metric for tiny objects."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import METRICS
from mmdet.structures.bbox import get_box_tensor
from mmengine.evaluator import BaseMetric

from dtd_yolo.datasets.data_info import GROUND_TRUTH_KEYS, data_info_to_sample
from dtd_yolo.evaluation.detection_evaluation import Evaluation
from dtd_yolo.structures.detections import Detections
from dtd_yolo.utils.errors import UserError


@METRICS.register_module()
class DroneMetric(BaseMetric):
    """Compute the metrics of `Evaluation` from each data sample's ground truth.

    That is the metainfo's `instances`, which `FrameDataset` supplies, or else `gt_instances` and
    `ignored_instances`. Both are in the original image's coordinates, like the predictions.

    Args:
        model_classes: the names that predicted labels index. They are matched to the dataset's
            classes by name. None means the dataset's classes.
        score_thr: the threshold for precision and recall. None selects the one with the best F1.
        min_score_thr: the lower bound of a selected threshold.
        collect_device: with "gpu", ranks exchange results through the process group, on any
            backend. "cpu" needs a directory that all ranks share.

    Attributes:
        evaluation: the latest evaluation, for reports and plots; on the first rank only.
    """

    default_prefix = "drone"

    def __init__(
        self,
        model_classes: Sequence[str] | None = None,
        score_thr: float | None = None,
        min_score_thr: float | None = None,
        collect_device: str = "gpu",
        prefix: str | None = None,
    ) -> None:
        super().__init__(collect_device=collect_device, prefix=prefix)
        self.model_classes = model_classes
        self.score_thr = score_thr
        self.min_score_thr = min_score_thr
        self.evaluation: Evaluation | None = None

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for data_sample in data_samples:
            pred_instances = data_sample["pred_instances"]
            predictions = {
                "boxes": pred_instances["bboxes"].float().numpy(force=True),
                "scores": pred_instances["scores"].float().numpy(force=True),
                "class_ids": pred_instances["labels"].numpy(force=True),
            }
            self.results.append((_get_data_info(data_sample), predictions))

    def compute_metrics(self, results: list) -> dict[str, float]:
        if not isinstance(self.dataset_meta, Mapping) or "classes" not in self.dataset_meta:
            raise UserError(
                "DroneMetric needs one list of classes in dataset_meta, which is"
                f" {self.dataset_meta}; give concatenated datasets the same metainfo"
            )
        data_classes = tuple(self.dataset_meta["classes"])
        model_classes = tuple(self.model_classes or data_classes)
        # An image without a scene is an independent unit of the bootstrap.
        samples = [
            data_info_to_sample({"scene": -1 - index} | data_info)
            for index, (data_info, _) in enumerate(results)
        ]
        detections = [Detections(**arrays, classes=model_classes) for _, arrays in results]
        max_label = max(int(frame.class_ids.max(initial=-1)) for frame in detections)
        if max_label >= len(model_classes):
            raise UserError(
                f"the model predicts label {max_label}, but its classes are taken to be"
                f" {model_classes}; set DroneMetric's model_classes"
            )
        self.evaluation = Evaluation(samples, data_classes, detections)
        metrics = self.evaluation.compute_metrics(self.score_thr)
        if self.score_thr is None and metrics["score_thr"] < (self.min_score_thr or 0):
            return self.evaluation.compute_metrics(self.min_score_thr)
        return metrics


def _get_data_info(data_sample: Mapping[str, Any]) -> dict[str, Any]:
    height, width = data_sample["ori_shape"][:2]
    data_info = {key: data_sample[key] for key in GROUND_TRUTH_KEYS if key in data_sample}
    if "instances" not in data_info:
        data_info["instances"] = _unpack_instances(data_sample)
    return data_info | {
        "img_path": data_sample.get("img_path") or "",
        "width": width,
        "height": height,
    }


def _unpack_instances(data_sample: Mapping[str, Any]) -> list[dict[str, Any]]:
    if "bboxes" not in data_sample.get("gt_instances", {}):
        raise UserError(
            f"the data sample of {data_sample.get('img_path')} has no ground truth; add"
            " LoadAnnotations to the dataset's pipeline, after Resize"
        )
    instances = []
    for ignore_flag, key in enumerate(("gt_instances", "ignored_instances")):
        if "bboxes" in (packed := data_sample.get(key, {})):
            boxes = get_box_tensor(packed["bboxes"]).tolist()
            instances += [
                {"bbox": box, "bbox_label": label, "ignore_flag": ignore_flag}
                for box, label in zip(boxes, packed["labels"].tolist(), strict=True)
            ]
    return instances
