from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dtd_yolo.models.builder import build_component
from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.data_preprocessors.frame_recovery import check_invertible, recover_frames
from dtd_yolo.models.detectors.dtd_detector import DTDDetector
from dtd_yolo.models.layers.prediction_layers import check_stored_shape
from dtd_yolo.utils.errors import UserError


@MODELS.register_module()
class SecondLookDetector(DTDDetector):
    """A two-stage detector: a class-agnostic dense head, then an RoI head on crops of the frame.

    Args:
        bbox_head: a `DTDHead`, without `num_classes`.
        look_head: the RoI head, a `SecondLookHead`.
        kwargs: further arguments of `SingleStageDetector`.
    """

    def __init__(self, bbox_head: dict, look_head: dict, test_cfg: dict, **kwargs: Any) -> None:
        if bbox_head.get("num_classes") not in (None, 1):
            raise UserError(
                f"bbox_head.num_classes={bbox_head['num_classes']}: the first stage is"
                " class-agnostic; set look_head.num_classes"
            )
        super().__init__(bbox_head={**bbox_head, "num_classes": 1}, **kwargs)
        if not self.has_raw_predictions:
            raise UserError(f"bbox_head must be a DTDHead, not {type(self.bbox_head).__name__}")
        check_invertible(self.data_preprocessor)
        self.test_cfg = test_cfg
        self.look_head = build_component(MODELS, look_head, "look_head", test_cfg=test_cfg)

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        if any(key.startswith(f"{prefix}bbox_head.") for key in state_dict):
            weight = next(self.look_head.outputs.parameters())
            check_stored_shape(state_dict, f"{prefix}look_head.outputs.0.weight", weight, 1)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def get_max_predictions(self, static_shapes: bool) -> int:
        roi_head = self.look_head
        return roi_head.num_static_proposals if static_shapes else roi_head.test_cfg["max_looks"]

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        gt = BatchGTInstances.from_data_samples(batch_data_samples)
        (pred_maps,) = self.bbox_head(self.extract_feat(batch_inputs))
        class_agnostic_gt = gt._replace(labels=torch.zeros_like(gt.labels))
        dense_losses = self.bbox_head.loss_by_feat(pred_maps, class_agnostic_gt)
        with torch.no_grad():
            boxes, scores = self.bbox_head.decode(pred_maps)
        frames, gray_level = recover_frames(self.data_preprocessor, batch_inputs)
        return dense_losses | self.look_head.loss(frames, boxes, scores, gt, gray_level)

    def predict_raw(
        self,
        inputs: Tensor,
        frames: Tensor | None = None,
        static_shapes: bool = False,
        img_shapes: Sequence[Sequence[int]] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Refine the dense head's proposals. An image with fewer than K has scores of 0."""
        boxes, scores = self.predict_dense(inputs)
        gray_level = 1.0
        if frames is None:
            frames, gray_level = recover_frames(self.data_preprocessor, inputs)
        if static_shapes:
            return self.look_head.predict_static(frames, boxes, scores, gray_level)
        if img_shapes is None and len(frames) == 1:  # No slice, which an exported graph would copy.
            return self.look_head.predict_dynamic(frames, boxes, scores, gray_level)
        batch_boxes = []
        batch_scores = []
        for index, shape in enumerate(img_shapes or [frames.shape[1:3]] * len(frames)):
            frame = frames[index, None, : shape[0], : shape[1]]
            image_boxes, image_scores = self.look_head.predict_dynamic(
                frame, boxes[index, None], scores[index, None], gray_level
            )
            batch_boxes.append(image_boxes[0].T)
            batch_scores.append(image_scores[0].T)
        return (
            pad_sequence(batch_boxes, batch_first=True).mT,
            pad_sequence(batch_scores, batch_first=True).mT,
        )
