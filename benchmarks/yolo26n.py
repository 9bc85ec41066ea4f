"""Ultralytics' network and loss as an MMDetection detector, so that it gets our recipe and metric.

Ultralytics is AGPL and not a dependency of this project: import this in a separate environment.
"""

import os
from typing import Any

# Disable telemetry and automatic package installation.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")

from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_xyxy_to_cxcywh
from mmengine.utils import apply_to
from torch import Tensor, is_tensor
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel

from dtd_yolo.models.data_preprocessors.batch_gt_instances import BatchGTInstances
from dtd_yolo.models.postprocessing import build_pred_instances


@MODELS.register_module()
class UltralyticsDetector(BaseDetector):
    """The one-to-many branch with NMS. The NMS-free branch is removed, so that it is not timed."""

    def __init__(self, network: str, num_classes: int, test_cfg: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.network = DetectionModel(network, nc=num_classes, verbose=False)
        self.network.args = get_cfg()
        self.test_cfg = test_cfg
        head = self.network.model[-1]
        head.one2one_cv2 = head.one2one_cv3 = None

    def extract_feat(self, batch_inputs: Tensor) -> Any:
        return self.network(batch_inputs)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: Any = None) -> Tensor:
        return self.extract_feat(batch_inputs)[0]

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        gt_instances = BatchGTInstances.from_data_samples(batch_data_samples)
        crop_size = batch_inputs.shape[-1]
        targets = {
            "batch_idx": gt_instances.image_indices,
            "cls": gt_instances.labels,
            "bboxes": bbox_xyxy_to_cxcywh(gt_instances.bboxes) / crop_size,
        }
        outputs = apply_to(self.extract_feat(batch_inputs), is_tensor, Tensor.float)
        return {"loss": self.network.loss(targets, outputs)[0].sum() / len(batch_inputs)}

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> SampleList:
        batch_outputs = self._forward(batch_inputs)
        for sample, outputs in zip(batch_data_samples, batch_outputs, strict=True):
            boxes = bbox_cxcywh_to_xyxy(outputs[:4].T).T
            sample.pred_instances = build_pred_instances(
                boxes, outputs[4:], sample.metainfo, self.test_cfg, rescale=True
            )
        return batch_data_samples
