"""Running MMDetection's per-image assigners in `DTDHead`."""

from typing import Any

import torch
from mmdet.models.task_modules import ATSSAssigner, MaxIoUAssigner, SimOTAAssigner
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData

from dtd_yolo.models.builder import build_component
from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.task_modules.priors import PriorGrid, priors_to_xyxy
from dtd_yolo.models.task_modules.shape_assigner import BatchAssignResult, PredictionDecoder
from dtd_yolo.utils.errors import UserError

# MMDetection's other assigners need inputs that only their own heads compute.
SUPPORTED_MMDET_ASSIGNERS = (MaxIoUAssigner, ATSSAssigner, SimOTAAssigner)


class AssignerAdapter:
    """Gives `assign_batch` to an assigner with MMDetection's `assign`, one image at a time."""

    def __init__(self, assigner: Any) -> None:
        self.assigner = assigner

    def assign_batch(
        self, grid: PriorGrid, gt: BatchGTInstances, decode_predictions: PredictionDecoder
    ) -> BatchAssignResult:
        priors = priors_to_xyxy(grid.priors)
        arguments = {}
        if isinstance(self.assigner, SimOTAAssigner):
            priors = grid.priors[[0, 1, 4, 4]].T  # It takes x, y and the stride along each.
        if isinstance(self.assigner, ATSSAssigner):
            num_anchors = grid.anchor_sizes.shape[1]
            arguments["num_level_priors"] = [
                num_anchors * height * width for height, width in grid.featmap_sizes
            ]
        gt_inds = []
        prior_inds = []
        ignore_masks = []
        for image_index, (boxes, scores) in enumerate(zip(*decode_predictions(), strict=True)):
            image_gt_inds = (gt.image_indices == image_index).nonzero()[:, 0]
            ignored_boxes = gt.ignored_bboxes[gt.ignored_image_indices == image_index]
            assigned = self.assigner.assign(
                pred_instances=InstanceData(priors=priors, bboxes=boxes.T, scores=scores.T),
                gt_instances=InstanceData(
                    bboxes=gt.bboxes[image_gt_inds], labels=gt.labels[image_gt_inds]
                ),
                gt_instances_ignore=InstanceData(bboxes=ignored_boxes),
                **arguments,
            ).gt_inds  # 1-based; 0 is negative and -1 ignored.
            prior_inds.append((assigned > 0).nonzero()[:, 0])
            gt_inds.append(image_gt_inds[assigned[prior_inds[-1]] - 1])
            ignore_masks.append(assigned < 0)
        pos_mask = torch.ones_like(torch.cat(gt_inds), dtype=torch.bool)
        return BatchAssignResult(
            torch.cat(gt_inds), torch.cat(prior_inds), pos_mask, torch.stack(ignore_masks)
        )


def build_assigner(cfg: dict[str, Any]) -> Any:
    assigner = build_component(TASK_UTILS, cfg, "train_cfg.assigner")
    if hasattr(assigner, "assign_batch"):
        return assigner
    is_from_mmdet = type(assigner).__module__.startswith("mmdet.")
    if hasattr(assigner, "assign") and (
        type(assigner) in SUPPORTED_MMDET_ASSIGNERS or not is_from_mmdet
    ):
        return AssignerAdapter(assigner)
    raise UserError(
        f"train_cfg.assigner.type={cfg['type']!r} is not supported by DTDHead: use ShapeAssigner,"
        " MaxIoUAssigner, ATSSAssigner, SimOTAAssigner, or a custom class with assign or"
        " assign_batch"
    )
