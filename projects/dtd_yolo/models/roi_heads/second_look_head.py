"""DTD-Fast's RoI head, which classifies and refines proposals from crops of the frame."""

from typing import Any

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.model import BaseModule
from torch import Tensor

from dtd_yolo.models.builder import build_component
from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.layers.prediction_layers import PredictionLayers
from dtd_yolo.models.losses.base import build_loss
from dtd_yolo.models.losses.bbox_losses import compute_bbox_loss
from dtd_yolo.models.postprocessing import check_test_cfg
from dtd_yolo.utils.errors import UserError

PROPOSAL_KEYS = ("look_thr", "min_looks", "max_looks", "look_box_share")
OPTIONAL_PROPOSAL_KEYS = ("static_looks",)
DEFAULT_ROI_EXTRACTOR = {"type": "RoICropExtractor"}
DEFAULT_PROPOSAL_SELECTOR = {"type": "NMSProposalSelector"}
DEFAULT_BBOX_CODER = {"type": "WindowBBoxCoder"}
DEFAULT_SAMPLER = {"type": "HardNegativeRoISampler"}
DEFAULT_AUGMENTATION = {"type": "RoIAugmentation"}
DEFAULT_LOSS_CLS = {"type": "SmoothedCrossEntropyLoss", "loss_weight": 1.0}
DEFAULT_LOSS_BBOX = {"type": "CompleteIoULoss", "loss_weight": 3.0}
DEFAULT_LOSS_LOOSE_BBOX = {"type": "LooseBoxLoss", "loss_weight": 3.0}


def _check_proposal_limits(test_cfg: Any) -> None:
    check_test_cfg(test_cfg, PROPOSAL_KEYS, OPTIONAL_PROPOSAL_KEYS)
    for key in ("max_looks", "static_looks"):
        if key in test_cfg and not 1 <= test_cfg["min_looks"] <= test_cfg[key]:
            raise UserError(
                f"test_cfg.min_looks must be 1 to {key}={test_cfg[key]},"
                f" not {test_cfg['min_looks']}"
            )


@MODELS.register_module()
class SecondLookHead(BaseModule):
    """The final score is the geometric mean of the proposal's score and the class probability.

    Args:
        num_classes: see `PredictionLayers`.
        backbone: maps the crops to one feature map of `in_channels` at `featmap_stride`.
        looks_per_step: the number of RoIs in a training batch.
        augmentation: None disables it.
        loss_cls: takes (K, 1 + C) logits, of which index 0 is the background.
        loss_bbox: takes decoded boxes; `loss_loose_bbox` replaces it for loose targets.
        test_cfg: `min_looks` proposals are always refined, and up to `max_looks` that reach
            `look_thr`. `static_looks` replaces `max_looks` where shapes are static, if it is
            lower. `look_box_share` is the refined box's weight against the proposal's.
    """

    def __init__(
        self,
        num_classes: int | None,
        backbone: dict,
        test_cfg: Any,
        in_channels: int = 256,
        featmap_stride: int = 16,
        looks_per_step: int = 32,
        roi_extractor: dict = DEFAULT_ROI_EXTRACTOR,
        proposal_selector: dict = DEFAULT_PROPOSAL_SELECTOR,
        bbox_coder: dict = DEFAULT_BBOX_CODER,
        sampler: dict = DEFAULT_SAMPLER,
        augmentation: dict | None = DEFAULT_AUGMENTATION,
        loss_cls: dict = DEFAULT_LOSS_CLS,
        loss_bbox: dict = DEFAULT_LOSS_BBOX,
        loss_loose_bbox: dict = DEFAULT_LOSS_LOOSE_BBOX,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        _check_proposal_limits(test_cfg)
        if looks_per_step < 1:
            raise UserError(f"look_head.looks_per_step must be at least 1, not {looks_per_step}")
        self.test_cfg = test_cfg
        self.num_rois = looks_per_step
        self.roi_extractor = build_component(
            MODELS, roi_extractor, "look_head.roi_extractor", "compute_windows"
        )
        if (roi_size := self.roi_extractor.roi_size) % featmap_stride:
            raise UserError(
                f"look_head.roi_extractor.{roi_size=} must be a multiple of {featmap_stride=}"
            )
        self.backbone = build_component(MODELS, backbone, "look_head.backbone")
        self.outputs = PredictionLayers(
            [in_channels], num_classes, kernel_size=roi_size // featmap_stride
        )
        self.proposal_selector = build_component(
            TASK_UTILS, proposal_selector, "look_head.proposal_selector", "select_proposals"
        )
        self.bbox_coder = build_component(
            TASK_UTILS, bbox_coder, "look_head.bbox_coder", "decode_windows"
        )
        self.sampler = build_component(TASK_UTILS, sampler, "look_head.sampler", "sample_batch")
        self.augmentation = None
        if augmentation is not None:
            self.augmentation = build_component(
                TASK_UTILS, augmentation, "look_head.augmentation", "augment_crops"
            )
        self.loss_cls = build_loss(loss_cls, "look_head.loss_cls")
        self.loss_bbox = build_loss(loss_bbox, "look_head.loss_bbox")
        self.loss_loose_bbox = build_loss(loss_loose_bbox, "look_head.loss_loose_bbox")
        self.use_sigmoid_cls = getattr(self.loss_cls, "use_sigmoid", False)

    @property
    def num_static_proposals(self) -> int:
        max_proposals = self.test_cfg["max_looks"]
        return min(max_proposals, self.test_cfg.get("static_looks", max_proposals))

    def forward(self, crops: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:
        """Return (K, 4) refined boxes and (K, 1 + C) logits for (K, 4) proposals' crops."""
        (pred_map,) = self.outputs(self.backbone(crops))
        predictions = pred_map.flatten(1).float()
        centers, sides = self.roi_extractor.compute_windows(proposals)
        return self.bbox_coder.decode_windows(centers, sides, predictions[:, :4]), predictions[
            :, 4:
        ]

    def refine_proposals(
        self,
        frames: Tensor,
        image_indices: Tensor | None,
        proposals: Tensor,
        scores: Tensor,
        gray_level: float = 1.0,
    ) -> tuple[Tensor, Tensor]:
        """Return (K, 4) final boxes and (K, C) scores for (K, 4) proposals with (K,) scores."""
        crops = self.roi_extractor(frames, image_indices, proposals, gray_level)
        refined_boxes, logits = self(crops, proposals)
        refined_weight = self.test_cfg["look_box_share"]
        boxes = refined_weight * refined_boxes + (1 - refined_weight) * proposals
        probabilities = logits.sigmoid() if self.use_sigmoid_cls else logits.softmax(1)
        return boxes, (probabilities[:, 1:] * scores[:, None]).sqrt()

    def predict_dynamic(
        self, frame: Tensor, boxes: Tensor, scores: Tensor, gray_level: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """Refine the dense head's (1, 4, N) boxes and (1, 1, N) scores in a (1, H, W, 3) frame.

        Returns (1, 4, K) boxes and (1, C, K) scores, where K depends on the scores.
        """
        boxes = boxes.reshape(4, -1)
        scores = scores.reshape(-1)
        cfg = self.test_cfg
        indices = self.proposal_selector.select_proposals(
            boxes, scores, cfg["look_thr"], cfg["min_looks"], cfg["max_looks"]
        )
        boxes, scores = self.refine_proposals(
            frame, None, boxes[:, indices].T, scores[indices], gray_level
        )
        return boxes.T[None], scores.T[None]

    def predict_static(
        self, frames: Tensor, boxes: Tensor, scores: Tensor, gray_level: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """Refine a batch in `num_static_proposals` slots per frame. Unused slots score 0."""
        cfg = self.test_cfg
        boxes, scores = self.proposal_selector.select_proposals_static(
            boxes.transpose(1, 2),
            scores[:, 0],
            cfg["look_thr"],
            cfg["min_looks"],
            self.num_static_proposals,
        )
        batch_size, num_slots = map(int, scores.shape)
        image_indices = torch.arange(batch_size * num_slots, device=frames.device) // num_slots
        boxes, scores = self.refine_proposals(
            frames, image_indices, boxes.flatten(0, 1), scores.flatten(), gray_level
        )
        return (
            boxes.reshape(batch_size, num_slots, -1).transpose(1, 2),
            scores.reshape(batch_size, num_slots, -1).transpose(1, 2),
        )

    def loss(
        self,
        frames: Tensor,
        boxes: Tensor,
        scores: Tensor,
        gt: BatchGTInstances,
        gray_level: float = 1.0,
    ) -> dict[str, Tensor]:
        """Compute the losses on a sample of (B, 4, N) proposals with (B, 1, N) scores."""
        sampled = self.sampler.sample_batch(boxes.mT, scores[:, 0], gt, self.num_rois)
        proposals = sampled.bboxes
        angles = torch.zeros_like(proposals[:, 0])
        if self.augmentation:
            proposals, angles = self.augmentation.augment_windows(proposals)
        crops = self.roi_extractor(frames, sampled.image_indices, proposals, gray_level, angles)
        if self.augmentation:
            crops = self.augmentation.augment_crops(crops)
        refined_boxes, logits = self(crops, proposals)

        gt_inds = sampled.pos_gt_inds
        num_pos = len(gt_inds)
        labels = torch.cat([gt.labels[gt_inds] + 1, gt_inds.new_zeros(len(logits) - num_pos)])
        return {
            "loss_roi_cls": self.loss_cls(
                logits, labels, weight=sampled.valid_mask.float(), avg_factor=self.num_rois
            ),
            "loss_roi_bbox": compute_bbox_loss(
                self.loss_bbox,
                self.loss_loose_bbox,
                refined_boxes[:num_pos],
                gt.bboxes[gt_inds],
                gt.loose[gt_inds],
                valid_mask=angles[:num_pos] == 0,
                avg_factor=sampled.num_expected_pos,
            ),
        }
