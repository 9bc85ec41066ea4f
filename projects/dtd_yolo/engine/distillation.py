"""The teacher's predictions and the distillation loss, for detectors with a `DTDHead`."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import batched_nms

from dtd_yolo.models import DenseQualityFocalLoss
from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.data_preprocessors.frame_recovery import recover_frames
from dtd_yolo.models.layers.prediction_layers import NUM_BOX_FIELDS, OBJECTNESS_INDEX
from dtd_yolo.models.task_modules.bbox_ops import compute_iou
from dtd_yolo.models.weights import get_class_layers

# The teacher's logit for a class that it was never trained on.
NEW_CLASS_LOGIT = -20.0
# Softened targets also constrain the classes to which the teacher gives a low probability.
TEMPERATURE = 3
UNLABELED_NMS_IOU = 0.3
OBJECTNESS_LOSS = DenseQualityFocalLoss(reduction="sum")


def disable_classes(teacher: Any, is_disabled: list[bool]) -> None:
    layers = get_class_layers(teacher)
    channel_mask = torch.tensor([False] * NUM_BOX_FIELDS + is_disabled)
    channel_mask = channel_mask.repeat(layers.num_base_priors)
    for conv in layers.children():
        conv.weight[channel_mask] = 0
        conv.bias[channel_mask] = NEW_CLASS_LOGIT


def _compute_pred_maps(model: Any, inputs: Tensor) -> list[Tensor]:
    return model.bbox_head(model.extract_feat(inputs))[0]


def _select_top_predictions(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return (B,) image indices, (B, 4) boxes and (B, C) scores from (B, 4, N) and (B, C, N)."""
    image_indices = torch.arange(len(boxes), device=boxes.device)
    prior_inds = scores.amax(1).argmax(1)
    return image_indices, boxes[image_indices, :, prior_inds], scores[image_indices, :, prior_inds]


def _compute_final_scores(
    model: Any, inputs: Tensor, image_indices: Tensor, boxes: Tensor, scores: Tensor
) -> Tensor:
    """Return the (K, C) scores of the dense head's (K, 4) boxes, after any RoI head."""
    if not hasattr(model, "look_head") or not len(boxes):
        return scores
    frames, gray_level = recover_frames(model.data_preprocessor, inputs)
    return model.look_head.refine_proposals(frames, image_indices, boxes, scores[:, 0], gray_level)[
        1
    ]


def predict_top_scores(teacher: Any, inputs: Tensor) -> Tensor:
    """Return the (B, C) final scores of each image's best dense prediction."""
    boxes, scores = teacher.bbox_head.decode(_compute_pred_maps(teacher, inputs))
    return _compute_final_scores(teacher, inputs, *_select_top_predictions(boxes, scores))


def predict_unlabeled_objects(
    teacher: Any, inputs: Tensor, gt: BatchGTInstances, score_thr: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return (K,) image indices, (K, 4) boxes and (K, C) scores of objects outside all labels."""
    boxes, scores = teacher.bbox_head.decode(_compute_pred_maps(teacher, inputs))
    boxes = boxes.mT
    scores = scores.mT
    max_scores = scores.amax(2)
    overlaps = (compute_iou(gt.bboxes[:, None], boxes[gt.image_indices]) > 0).float()
    is_unlabeled = torch.zeros_like(max_scores).index_add_(0, gt.image_indices, overlaps) == 0
    # An RoI head's score is at most the square root of the dense head's.
    min_score = score_thr**2 if hasattr(teacher, "look_head") else score_thr
    is_candidate = is_unlabeled & (max_scores >= min_score)
    image_indices = is_candidate.nonzero()[:, 0]
    boxes = boxes[is_candidate]
    keep_inds = batched_nms(boxes, max_scores[is_candidate], image_indices, UNLABELED_NMS_IOU)
    keep_inds = keep_inds[: len(inputs)]
    image_indices = image_indices[keep_inds]
    boxes = boxes[keep_inds]
    scores = scores[is_candidate][keep_inds]
    return (
        image_indices,
        boxes,
        _compute_final_scores(teacher, inputs, image_indices, boxes, scores),
    )


def _compute_kl_divergence(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """Return the divergence of the softened distributions along dimension 1."""
    divergences = functional.kl_div(
        (logits / TEMPERATURE).log_softmax(1),
        (teacher_logits / TEMPERATURE).log_softmax(1),
        reduction="none",
        log_target=True,
    )
    return TEMPERATURE**2 * divergences.sum(1)


def _compute_dense_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """Match (B, 5 + C, N) outputs: objectness everywhere, the rest where the teacher detects."""
    objectness = targets[:, OBJECTNESS_INDEX].sigmoid()
    weights = objectness.square()
    box_losses = functional.smooth_l1_loss(predictions[:, :4], targets[:, :4], reduction="none")
    class_losses = _compute_kl_divergence(
        predictions[:, NUM_BOX_FIELDS:], targets[:, NUM_BOX_FIELDS:]
    )
    loss = OBJECTNESS_LOSS(predictions[:, OBJECTNESS_INDEX], objectness)
    loss = loss + ((box_losses.sum(1) + class_losses) * weights).sum()
    return loss / weights.sum().clamp(min=1)


def compute_distillation_loss(model: Any, teacher: Any, inputs: Tensor) -> Tensor:
    """Match the dense outputs, and the RoI head's on each image's best proposal."""
    predictions, _ = model.bbox_head.flatten_maps(_compute_pred_maps(model, inputs))
    teacher_maps = _compute_pred_maps(teacher, inputs)
    loss = _compute_dense_loss(predictions, teacher.bbox_head.flatten_maps(teacher_maps)[0])
    if not hasattr(model, "look_head"):
        return loss
    image_indices, proposals, _ = _select_top_predictions(*teacher.bbox_head.decode(teacher_maps))
    frames, gray_level = recover_frames(model.data_preprocessor, inputs)
    crops = model.look_head.roi_extractor(frames, image_indices, proposals, gray_level)
    boxes, logits = model.look_head(crops, proposals)
    teacher_boxes, teacher_logits = teacher.look_head(crops, proposals)
    box_losses = 1 - compute_iou(boxes, teacher_boxes)
    return loss + (_compute_kl_divergence(logits, teacher_logits) + box_losses).mean()
