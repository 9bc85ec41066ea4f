from collections.abc import Sequence
from typing import Any

from mmdet.models import SingleStageDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from torch import Tensor

from dtd_yolo.models.dense_heads.dtd_head import DTDHead
from dtd_yolo.models.postprocessing import build_pred_instances
from dtd_yolo.structures.postprocessing import STATIC_CANDIDATES
from dtd_yolo.utils.errors import UserError


@MODELS.register_module()
class DTDDetector(SingleStageDetector):
    """A single-stage detector whose `predict_raw` serves testing, the backends, export and FLOPs.

    With a head other than `DTDHead`, it is a plain `SingleStageDetector`, and cannot be exported.
    """

    @property
    def has_raw_predictions(self) -> bool:
        return isinstance(self.bbox_head, DTDHead)

    def get_max_predictions(self, static_shapes: bool) -> int:
        """Return the limit on `predict_raw`'s K, or 0 if there is none."""
        return STATIC_CANDIDATES if static_shapes else 0

    def predict_dense(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the dense head's (B, 4, N) boxes and (B, C, N) scores."""
        if not self.has_raw_predictions:
            raise UserError(f"bbox_head must be a DTDHead, not {type(self.bbox_head).__name__}")
        return self.bbox_head.decode(*self.bbox_head(self.extract_feat(inputs)))

    def predict_raw(
        self,
        inputs: Tensor,
        frames: Tensor | None = None,
        static_shapes: bool = False,
        img_shapes: Sequence[Sequence[int]] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return (B, 4, K) boxes and (B, C, K) scores, before thresholding and NMS.

        Args:
            inputs: the (B, 3, H, W) output of the data preprocessor.
            frames: the (B, h, w, 3) BGR frames in 0..255 that `inputs` was made from. A second
                stage reads them; by default it recovers them from `inputs`.
            static_shapes: make every shape independent of the pixels, for CUDA graphs and TensorRT.
            img_shapes: each frame's (height, width) without padding, for dynamic shapes.
        """
        boxes, scores = self.predict_dense(inputs)
        if not static_shapes:
            return boxes, scores
        count = min(STATIC_CANDIDATES, int(scores.shape[2]))
        top_inds = scores.amax(1, keepdim=True).topk(count).indices
        return (
            boxes.gather(2, top_inds.expand(-1, 4, -1)),
            scores.gather(2, top_inds.expand(-1, int(scores.shape[1]), -1)),
        )

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True
    ) -> SampleList:
        if not self.has_raw_predictions:
            return super().predict(batch_inputs, batch_data_samples, rescale)
        if self.test_cfg is None:
            raise UserError("model.test_cfg is required for prediction")
        img_shapes = [sample.img_shape for sample in batch_data_samples]
        batch_boxes, batch_scores = self.predict_raw(batch_inputs, img_shapes=img_shapes)
        for sample, boxes, scores in zip(
            batch_data_samples, batch_boxes.cpu(), batch_scores.cpu(), strict=True
        ):
            sample.pred_instances = build_pred_instances(
                boxes, scores, sample.metainfo, self.test_cfg, rescale
            )
        return batch_data_samples

    def _forward(self, batch_inputs: Tensor, batch_data_samples: Any = None) -> tuple:
        if not self.has_raw_predictions:
            return super()._forward(batch_inputs, batch_data_samples)
        return self.predict_raw(batch_inputs)
