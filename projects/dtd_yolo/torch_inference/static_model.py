"""A detector with no data-dependent shape, as CUDA graphs and TensorRT need."""

import copy

from torch import Tensor, nn

from dtd_yolo.models import DTDDetector
from dtd_yolo.models.data_preprocessors.frame_preprocessor import normalize_and_pad
from dtd_yolo.models.layers.fusion import fuse_batch_norm


class StaticShapeModel(nn.Module):
    """(B, H, W, 3) uint8 BGR to (B, 4, K) boxes and (B, C, K) scores."""

    def __init__(self, model: DTDDetector) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).eval()
        fuse_batch_norm(self.model)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        # Half precision holds every uint8 exactly, and TensorRT can only cast that type.
        frames = frames.to(next(self.parameters()).dtype)
        inputs = normalize_and_pad(frames, self.model.data_preprocessor.pad_size_divisor)
        return self.model.predict_raw(inputs, frames, static_shapes=True)
