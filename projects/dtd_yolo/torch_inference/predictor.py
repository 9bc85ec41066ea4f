"""Any MMDetection checkpoint, from a frame to its boxes."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import DefaultScope

from dtd_yolo.checkpoint.metadata import get_checkpoint_classes, get_checkpoint_config
from dtd_yolo.datasets.transforms.loading import to_array_pipeline
from dtd_yolo.media.images import fit_image
from dtd_yolo.models.weights import load_model
from dtd_yolo.structures.detections import Detections
from dtd_yolo.utils.config_tree import iter_config_dicts
from dtd_yolo.utils.errors import UserError


class Predictor:
    """Runs the checkpoint's test pipeline and model, as `dtd test` does.

    Args:
        input_size: frames are scaled to fit this, instead of the model's `input_size`.
    """

    def __init__(
        self, path: Path, device: torch.device, input_size: tuple[int, int] | None = None
    ) -> None:
        self.model, checkpoint = load_model(path)
        self.model.to(device, memory_format=torch.channels_last)
        self.path = path
        self.device = device
        self.input_size = input_size
        self.meta = checkpoint["meta"]
        self.config = get_checkpoint_config(checkpoint, path)
        if input_size:  # Frames are scaled here, which MMDetection's preprocessor cannot do.
            self.model.data_preprocessor.input_size = None
        self.classes = get_checkpoint_classes(checkpoint, path)
        sections = iter_config_dicts(self.config["test_dataloader"])
        dataset = [section for section in sections if "pipeline" in section][-1]
        if input_size and any("scale" in step for step in dataset["pipeline"]):
            raise UserError(
                f"input_size={input_size} cannot be applied: the test pipeline sets its own scale"
            )
        with DefaultScope.overwrite_default_scope("mmdet"):
            self._pipeline = Compose(to_array_pipeline(dataset["pipeline"]))

    def _build_batch(self, frame: np.ndarray) -> Any:
        return pseudo_collate([self._pipeline({"img": frame, "img_id": 0})])

    def preprocess_frame(self, frame: np.ndarray) -> torch.Tensor:
        """Return the network's input for `frame`."""
        batch = self._build_batch(fit_image(frame, self.input_size))
        return self.model.data_preprocessor(batch)["inputs"]

    @torch.no_grad()
    def __call__(self, frame: np.ndarray) -> Detections:
        resized = fit_image(frame, self.input_size)
        instances = self.model.test_step(self._build_batch(resized))[0].pred_instances.numpy()
        scale = np.tile(np.divide(frame.shape[1::-1], resized.shape[1::-1], dtype=np.float32), 2)
        return Detections(
            instances.bboxes * scale, instances.scores, instances.labels, self.classes
        )
