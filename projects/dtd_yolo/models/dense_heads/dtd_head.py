from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.task_modules import YOLOAnchorGenerator
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor, nn

from dtd_yolo.models.builder import build_component, check_config_keys
from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.layers.conv import build_conv_module
from dtd_yolo.models.layers.prediction_layers import (
    NUM_BOX_FIELDS,
    OBJECTNESS_INDEX,
    PredictionLayers,
    check_stored_shape,
)
from dtd_yolo.models.layers.shuffle_blocks import ShuffleBlock
from dtd_yolo.models.losses.base import build_loss
from dtd_yolo.models.losses.bbox_losses import compute_bbox_loss
from dtd_yolo.models.postprocessing import build_pred_instances, check_test_cfg
from dtd_yolo.models.task_modules.assigner_adapter import build_assigner
from dtd_yolo.models.task_modules.bbox_coders import build_dense_bbox_coder
from dtd_yolo.models.task_modules.bbox_ops import compute_center_offsets, compute_iou
from dtd_yolo.models.task_modules.kmeans_anchor_generator import PLACEHOLDER_ANCHORS_MESSAGE
from dtd_yolo.models.task_modules.priors import PriorGrid
from dtd_yolo.utils.errors import UserError

DEFAULT_ASSIGNER = {"type": "ShapeAssigner"}
DEFAULT_BBOX_CODER = {"type": "StrideBBoxCoder"}
DEFAULT_LOSS_BBOX = {"type": "CompleteIoULoss", "loss_weight": 2.0}
DEFAULT_LOSS_LOOSE_BBOX = {"type": "LooseBoxLoss", "loss_weight": 2.0}
DEFAULT_LOSS_OBJ = {"type": "DenseQualityFocalLoss", "loss_weight": 1.0}
DEFAULT_LOSS_CLS = {"type": "CrossEntropyLoss", "loss_weight": 1.0}
# Against a target of 0, this logit has no loss. MMDetection's sigmoid losses disagree on the shape
# of `weight`, so ignored priors are given it instead of a weight of 0.
IGNORED_LOGIT = -1e4


class DenseTargets(NamedTuple):
    """The targets of P candidate matches, in a batch of B images with N priors each.

    Attributes:
        image_indices, prior_inds: (P,) the prediction of each candidate.
        pos_mask: (P,) true for a match.
        bboxes, labels, loose: (P, 4), (P,) and (P,) ground truth.
        ignore_mask: (B, N) true for priors without an objectness loss.
    """

    image_indices: Tensor
    prior_inds: Tensor
    pos_mask: Tensor
    bboxes: Tensor
    labels: Tensor
    loose: Tensor
    ignore_mask: Tensor


@MODELS.register_module()
class DTDHead(BaseDenseHead):
    """A YOLO head. A score is objectness, whose target is the IoU, times the class probability.

    Args:
        num_classes: see `PredictionLayers`.
        in_channels: one value per level.
        anchor_generator: a YOLO-style generator. Its anchors become a buffer, which a checkpoint
            replaces.
        stem: "cbl" for a 3×3 CBL before each output, or "shuffle" for one Block B.
        stem_channels: the channels of each level's CBL; None where the neck ends in one.
        loss_bbox: takes decoded boxes; `loss_loose_bbox` replaces it for loose targets.
        loss_obj: a sigmoid loss that takes (B·N, 1) logits and soft targets.
        loss_cls: takes (P, C) logits and (P,) labels. Its `use_sigmoid` selects the activation.
        loose_quality: the objectness target of a prediction at the center of a loose box.
        train_cfg: `assigner`.
        test_cfg: `score_thr`, `nms` and `max_per_img`.
    """

    anchors: Tensor

    def __init__(
        self,
        num_classes: int | None,
        in_channels: Sequence[int],
        anchor_generator: dict,
        stem: str = "cbl",
        stem_channels: Sequence[int | None] | None = None,
        bbox_coder: dict = DEFAULT_BBOX_CODER,
        loss_bbox: dict = DEFAULT_LOSS_BBOX,
        loss_loose_bbox: dict = DEFAULT_LOSS_LOOSE_BBOX,
        loss_obj: dict = DEFAULT_LOSS_OBJ,
        loss_cls: dict = DEFAULT_LOSS_CLS,
        loose_quality: float = 0.8,
        train_cfg: Any = None,
        test_cfg: Any = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_config_keys(train_cfg or {}, "train_cfg", optional=["assigner"])
        if test_cfg is not None:
            check_test_cfg(test_cfg)
        self.train_cfg = train_cfg
        self.test_cfg = test_cfg
        self.loose_quality = loose_quality
        self._init_anchors(anchor_generator, len(in_channels))
        self._init_layers(num_classes, in_channels, stem, stem_channels)
        self.assigner = build_assigner((train_cfg or {}).get("assigner", DEFAULT_ASSIGNER))
        self.bbox_coder = build_dense_bbox_coder(bbox_coder)
        self.loss_bbox = build_loss(loss_bbox, "bbox_head.loss_bbox")
        self.loss_loose_bbox = build_loss(loss_loose_bbox, "bbox_head.loss_loose_bbox")
        self.loss_obj = build_loss(loss_obj, "bbox_head.loss_obj")
        self.loss_cls = build_loss(loss_cls, "bbox_head.loss_cls")
        self.use_sigmoid_cls = getattr(self.loss_cls, "use_sigmoid", False)
        if not getattr(self.loss_obj, "use_sigmoid", True):
            raise UserError("bbox_head.loss_obj.use_sigmoid must be True: objectness is one logit")

    def _init_anchors(self, cfg: dict, num_levels: int) -> None:
        key = "bbox_head.anchor_generator"
        generator = build_component(TASK_UTILS, cfg, key)
        if not isinstance(generator, YOLOAnchorGenerator):
            raise UserError(
                f"{key}.type must be YOLOAnchorGenerator or a subclass, not {cfg['type']!r}"
            )
        self.strides = [stride for stride, _ in generator.strides]
        if len(self.strides) != num_levels:
            raise UserError(f"{key}.strides={self.strides} needs one value per in_channels")
        self.register_buffer("anchors", torch.tensor(generator.base_sizes, dtype=torch.float32))
        self.has_placeholder_anchors = getattr(generator, "is_placeholder", False)

    def _init_layers(
        self,
        num_classes: int | None,
        in_channels: Sequence[int],
        stem: str,
        stem_channels: Sequence[int | None] | None,
    ) -> None:
        if stem not in ("cbl", "shuffle"):
            raise UserError(f"bbox_head.stem must be 'cbl' or 'shuffle', not {stem!r}")
        if stem == "shuffle" and stem_channels:
            raise UserError(f"bbox_head.{stem_channels=} must be None with stem='shuffle'")
        self.stems = nn.ModuleList()
        feat_channels = []
        for channels, out_channels in zip(
            in_channels, stem_channels or [None] * len(in_channels), strict=True
        ):
            if stem == "shuffle":
                self.stems.append(ShuffleBlock(channels))
            elif out_channels:
                self.stems.append(build_conv_module(channels, out_channels, 3))
            else:
                self.stems.append(nn.Identity())
            feat_channels.append(out_channels or channels)
        self.outputs = PredictionLayers(feat_channels, num_classes, self.anchors.shape[1])

    @property
    def num_classes(self) -> int:
        return self.outputs.num_classes

    def init_weights(self) -> None:
        """Apply only `init_cfg`. The base class would reinitialize every convolution."""
        super(BaseDenseHead, self).init_weights()

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        if any(key.startswith(prefix) for key in state_dict):
            check_stored_shape(state_dict, f"{prefix}anchors", self.anchors)
            first_weight = next(self.outputs.parameters())
            check_stored_shape(state_dict, f"{prefix}outputs.0.weight", first_weight, first_dim=1)
            self.has_placeholder_anchors = False
        super()._load_from_state_dict(state_dict, prefix, *args)

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor]]:
        """Return one (B, A·(5 + C), H, W) map per level."""
        return (self.outputs([stem(level) for stem, level in zip(self.stems, x, strict=True)]),)

    def flatten_maps(self, pred_maps: Sequence[Tensor]) -> tuple[Tensor, PriorGrid]:
        """Return (B, 5 + C, N) predictions and their priors."""
        shape = (self.outputs.num_base_priors, NUM_BOX_FIELDS + self.num_classes, -1)
        levels = [
            pred_map.float().reshape(pred_map.shape[0], *shape).transpose(1, 2).flatten(2)
            for pred_map in pred_maps
        ]
        featmap_sizes = [pred_map.shape[2:] for pred_map in pred_maps]
        grid = PriorGrid.from_anchors(self.anchors, self.strides, featmap_sizes)
        return torch.cat(levels, 2), grid

    def decode(self, pred_maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return (B, 4, N) boxes and (B, C, N) scores."""
        return self._decode_predictions(*self.flatten_maps(pred_maps))

    def _decode_predictions(self, predictions: Tensor, grid: PriorGrid) -> tuple[Tensor, Tensor]:
        scores = predictions[:, OBJECTNESS_INDEX:NUM_BOX_FIELDS].sigmoid()
        if self.use_sigmoid_cls:
            scores = scores * predictions[:, NUM_BOX_FIELDS:].sigmoid()
        elif self.num_classes > 1:
            scores = scores * predictions[:, NUM_BOX_FIELDS:].softmax(1)
        return self.bbox_coder.decode_priors(grid.priors, predictions[:, :4]), scores

    def predict_by_feat(
        self,
        pred_maps: Sequence[Tensor],
        batch_img_metas: list[dict],
        cfg: dict | None = None,
        rescale: bool = False,
        with_nms: bool = True,
    ) -> list[InstanceData]:
        """Return each image's detections. The keys of `cfg` override those of `test_cfg`."""
        cfg = {**(self.test_cfg or {}), **(cfg or {})}
        check_test_cfg(cfg)
        batch_boxes, batch_scores = self.decode(pred_maps)
        return [
            build_pred_instances(boxes, scores, img_meta, cfg, rescale, with_nms)
            for boxes, scores, img_meta in zip(
                batch_boxes.cpu(), batch_scores.cpu(), batch_img_metas, strict=True
            )
        ]

    def loss(self, x: Sequence[Tensor], batch_data_samples: Any) -> dict[str, Tensor]:
        """Take a list of data samples, or the `BatchGTInstances` of a collated batch."""
        if isinstance(batch_data_samples, BatchGTInstances):
            return self.loss_by_feat(self(x)[0], batch_data_samples)
        return super().loss(x, batch_data_samples)

    def loss_by_feat(
        self,
        pred_maps: Sequence[Tensor],
        batch_gt_instances: Sequence[InstanceData] | BatchGTInstances,
        batch_img_metas: list[dict] | None = None,
        batch_gt_instances_ignore: Sequence[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        """Return the losses, and for the log `num_pos`, the number of positive priors."""
        if self.has_placeholder_anchors:
            raise UserError(PLACEHOLDER_ANCHORS_MESSAGE)
        gt = batch_gt_instances
        if not isinstance(gt, BatchGTInstances):
            gt = BatchGTInstances.from_instances(gt, batch_gt_instances_ignore)
        predictions, grid = self.flatten_maps(pred_maps)
        targets = self.get_targets(predictions.detach(), grid, gt)
        num_pos = targets.pos_mask.sum()
        avg_factor = num_pos.clamp(min=1)

        # Unmatched candidates decode to their anchors. Their raw sizes are unconstrained, and could
        # make a box loss NaN, which a weight of 0 would not remove.
        candidates = predictions[targets.image_indices, :, targets.prior_inds]  # (P, 5 + C)
        candidates = candidates * targets.pos_mask[:, None]
        priors = grid.priors[:, targets.prior_inds]
        boxes = self.bbox_coder.decode_priors(priors, candidates[:, :4].T).T
        loss_bbox = compute_bbox_loss(
            self.loss_bbox,
            self.loss_loose_bbox,
            boxes,
            targets.bboxes,
            targets.loose,
            targets.pos_mask,
            avg_factor,
        )
        obj_logits = predictions[:, OBJECTNESS_INDEX].masked_fill(
            targets.ignore_mask, IGNORED_LOGIT
        )
        obj_targets = self._compute_objectness_targets(boxes.detach(), targets)
        loss_obj = self.loss_obj(
            obj_logits.reshape(-1, 1), obj_targets.reshape(-1, 1), avg_factor=avg_factor
        )
        loss_cls = self.loss_cls(
            candidates[:, NUM_BOX_FIELDS:],
            targets.labels,
            weight=targets.pos_mask.float(),
            avg_factor=avg_factor,
        )
        return {
            "loss_bbox": loss_bbox,
            "loss_obj": loss_obj,
            "loss_cls": loss_cls,
            "num_pos": num_pos.float(),
        }

    def get_targets(
        self, predictions: Tensor, grid: PriorGrid, gt: BatchGTInstances
    ) -> DenseTargets:
        """Assign the ground truth to (B, 5 + C, N) predictions."""
        decode_predictions: Callable = partial(self._decode_predictions, predictions, grid)
        result = self.assigner.assign_batch(grid, gt, decode_predictions)
        image_indices = gt.image_indices[result.gt_inds]
        ignore_mask = _find_ignored_priors(grid.priors, gt, len(predictions))
        if result.ignore_mask is not None:
            ignore_mask |= result.ignore_mask
        pos_counts = _scatter_to_priors(
            result.pos_mask.float(), image_indices, result.prior_inds, ignore_mask.shape
        )
        return DenseTargets(
            image_indices=image_indices,
            prior_inds=result.prior_inds,
            pos_mask=result.pos_mask,
            bboxes=gt.bboxes[result.gt_inds],
            labels=gt.labels[result.gt_inds],
            loose=gt.loose[result.gt_inds],
            ignore_mask=ignore_mask & (pos_counts == 0),
        )

    def _compute_objectness_targets(self, boxes: Tensor, targets: DenseTargets) -> Tensor:
        """Return (B, N) targets: each positive's localization quality, and 0 elsewhere."""
        centerness = (1 - compute_center_offsets(boxes, targets.bboxes)).clamp(min=0)
        quality = torch.where(
            targets.loose, self.loose_quality * centerness, compute_iou(boxes, targets.bboxes)
        )
        return _scatter_to_priors(
            quality * targets.pos_mask,
            targets.image_indices,
            targets.prior_inds,
            targets.ignore_mask.shape,
        )


def _scatter_to_priors(
    values: Tensor, image_indices: Tensor, prior_inds: Tensor, shape: torch.Size
) -> Tensor:
    """Sum (P,) values into a tensor of `shape`, (B, N)."""
    flat_inds = image_indices * shape[1] + prior_inds
    return values.new_zeros(shape.numel()).index_add_(0, flat_inds, values).view(shape)


def _find_ignored_priors(priors: Tensor, gt: BatchGTInstances, batch_size: int) -> Tensor:
    """Return a (B, N) mask of the priors whose cell overlaps an ignored region of their image."""
    centers = priors[:2]
    half_strides = priors[4] / 2
    regions = gt.ignored_bboxes[..., None]  # (R, 4, 1)
    axis_overlaps = (centers + half_strides >= regions[:, :2]) & (
        centers - half_strides <= regions[:, 2:]
    )
    counts = priors.new_zeros(batch_size, priors.shape[1])
    return counts.index_add_(0, gt.ignored_image_indices, axis_overlaps.all(1).float()) > 0
