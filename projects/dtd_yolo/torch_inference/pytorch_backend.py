"""A checkpoint behind the `Detector` interface."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from dtd_yolo.checkpoint.metadata import get_checkpoint_classes, get_checkpoint_config
from dtd_yolo.data.digests import TrainedImages
from dtd_yolo.data.history import get_split_history
from dtd_yolo.inference.backends import Backend, RawPredictions
from dtd_yolo.models import FramePreprocessor
from dtd_yolo.models.data_preprocessors.frame_preprocessor import normalize_and_pad
from dtd_yolo.models.weights import load_model
from dtd_yolo.structures.model_metadata import ModelMetadata
from dtd_yolo.utils.errors import UserError

# For a run that had no val split to select a threshold on.
FALLBACK_SCORE_THR = 0.4


def is_exportable(model: Any) -> bool:
    """Return whether `predict_raw` on a frame is all that `model` does before postprocessing."""
    has_raw_predictions = getattr(model, "has_raw_predictions", False)
    return has_raw_predictions and isinstance(model.data_preprocessor, FramePreprocessor)


@torch.no_grad()
def predict_frame(model: Any, frame: np.ndarray) -> RawPredictions:
    """Run `model` with dynamic shapes, on the device that holds it."""
    frames = torch.tensor(frame, device=next(model.parameters()).device)[None]
    inputs = normalize_and_pad(frames, model.data_preprocessor.pad_size_divisor)
    boxes, scores = model.predict_raw(inputs, frames)
    return boxes[0].numpy(force=True), scores[0].numpy(force=True)


class TorchBackend(Backend):
    """The model as it was trained, on the CPU. Exports are checked against it."""

    def __init__(self, path: Path, max_objects: int | None = None) -> None:
        self.model, checkpoint = load_model(path, max_objects)
        if not is_exportable(self.model):
            raise UserError(
                f"{path}: export and `Detector` need a DTDDetector or SecondLookDetector with a"
                f" DTDHead and a FramePreprocessor, not a {type(self.model).__name__} with a"
                f" {type(self.model.data_preprocessor).__name__}"
            )
        head = self.model.bbox_head
        test_cfg = self.model.test_cfg
        self.metadata = ModelMetadata(
            classes=list(get_checkpoint_classes(checkpoint, path)),
            anchors=head.anchors.tolist(),
            strides=head.strides,
            input_size=self.model.data_preprocessor.input_size,
            score_thr=checkpoint["meta"].get("score_thr") or FALLBACK_SCORE_THR,
            nms_iou=test_cfg["nms"]["iou_threshold"],
            max_detections=test_cfg["max_per_img"],
            trained_with=get_split_history(get_checkpoint_config(checkpoint, path))
            | TrainedImages.from_metadata(checkpoint["meta"]).to_metadata(),
            max_proposals=self.model.get_max_predictions(static_shapes=False),
        )

    def __call__(self, frame: np.ndarray) -> RawPredictions:
        return predict_frame(self.model, frame)
