"""Inverting a data preprocessor, so that an RoI head reads the same BGR pixels with any of them."""

from typing import Any

from mmengine.model import ImgDataPreprocessor
from torch import Tensor

from dtd_yolo.models.data_preprocessors.frame_preprocessor import PIXEL_RANGE, FramePreprocessor
from dtd_yolo.utils.errors import UserError


def check_invertible(preprocessor: Any) -> None:
    if not isinstance(preprocessor, FramePreprocessor | ImgDataPreprocessor):
        raise UserError(
            "the RoI head reads pixels from the network's input, so data_preprocessor must be a"
            f" FramePreprocessor or DetDataPreprocessor, not {type(preprocessor).__name__}"
        )


def recover_frames(preprocessor: Any, inputs: Tensor) -> tuple[Tensor, float]:
    """Return (B, H, W, 3) BGR frames for (B, 3, H, W) `inputs`, and the value of one gray level.

    `FramePreprocessor`'s output is returned as a view, which saves a pass over the frame.
    """
    if isinstance(preprocessor, FramePreprocessor):
        return inputs.permute(0, 2, 3, 1), 1 / PIXEL_RANGE
    if preprocessor._enable_normalize:
        inputs = inputs * preprocessor.std + preprocessor.mean
    if preprocessor._channel_conversion:
        inputs = inputs.flip(1)
    return inputs.permute(0, 2, 3, 1), 1.0
