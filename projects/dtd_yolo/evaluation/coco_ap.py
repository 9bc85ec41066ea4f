"""COCO AP computed by pycocotools, with size ranges for tiny objects."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from dtd_yolo.data.coco_output import build_coco_annotations, build_coco_dataset
from dtd_yolo.data.structures import Sample
from dtd_yolo.structures.coco import build_coco_objects
from dtd_yolo.structures.detections import Detections

# The range of box sizes, as the square root of the area, for each metric name suffix.
SIZE_RANGES = {"": (0, 1e5), "_under16": (0, 16), "_16to32": (16, 32), "_over32": (32, 1e5)}


def compute_coco_ap(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    classes: Sequence[str],
    class_ids: Sequence[int],
) -> dict[str, float]:
    """Return AP50 and AP50:95 over `class_ids`, for each size range that has ground truth."""
    from pycocotools.cocoeval import COCOeval

    gt_content = build_coco_dataset(samples, classes, file_names=[""] * len(samples))
    results = _build_coco_results(detections)
    with redirect_stdout(io.StringIO()):
        gt_index = _build_coco_index(gt_content)
        result_index = _build_coco_index(gt_content | {"annotations": results})
        evaluator = COCOeval(gt_index, result_index, "bbox")
        evaluator.params.catIds = [class_id + 1 for class_id in class_ids]
        evaluator.params.areaRng = np.square(list(SIZE_RANGES.values())).tolist()
        # COCO's limit of 100 detections per image would cap the recall on a larger swarm.
        evaluator.params.maxDets = [len(results)]
        evaluator.evaluate()
        evaluator.accumulate()

    metrics = {}
    for size_index, suffix in enumerate(SIZE_RANGES):
        # The axes are IoU threshold, recall level and class. -1 marks missing ground truth.
        precision = evaluator.eval["precision"][..., size_index, 0]
        for name, values in (("AP50", precision[0]), ("AP50_95", precision)):
            valid_values = values[values >= 0]
            if len(valid_values):
                metrics[name + suffix] = float(valid_values.mean())
    return metrics


def _build_coco_results(detections: Sequence[Detections]) -> list[dict[str, Any]]:
    results = []
    for image_id, image_detections in enumerate(detections, 1):
        objects = build_coco_objects(image_id, image_detections.boxes, image_detections.class_ids)
        for fields, score in zip(objects, image_detections.scores.tolist(), strict=True):
            results.append(fields | {"score": score})
    return build_coco_annotations(results)


def _build_coco_index(content: dict[str, Any]) -> Any:
    from pycocotools.coco import COCO

    index = COCO()
    index.dataset = content
    index.createIndex()
    return index
