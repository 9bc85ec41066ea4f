import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from dtd_yolo.models.task_modules.bbox_ops import xyxy_to_centers_and_sizes


@MODELS.register_module()
class RoICropExtractor(nn.Module):
    """Samples a square window around each box from the frame, and normalizes its contrast.

    Args:
        roi_size: the output's side in pixels.
        context_ratio: the window's side over the box's longer side.
        min_window_size: the smallest window side, in pixels of the frame.
        contrast_epsilon: gray levels added to the contrast before dividing by it, so that the
            noise of an empty sky is not amplified.
    """

    grid_offsets: Tensor

    def __init__(
        self,
        roi_size: int = 48,
        context_ratio: float = 2.0,
        min_window_size: float = 32.0,
        contrast_epsilon: float = 8.0,
    ) -> None:
        super().__init__()
        self.roi_size = roi_size
        self.context_ratio = context_ratio
        self.min_window_size = min_window_size
        self.contrast_epsilon = contrast_epsilon
        grid_offsets = (torch.arange(roi_size) + 0.5) / roi_size - 0.5
        self.register_buffer("grid_offsets", grid_offsets, persistent=False)

    def compute_windows(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (K, 2) centers and (K, 1) sides of (K, 4) boxes' windows, in whole pixels."""
        centers, sizes = xyxy_to_centers_and_sizes(boxes)
        sides = self.context_ratio * sizes.amax(1, keepdim=True)
        return centers.round(), sides.clamp(min=self.min_window_size).round()

    def forward(
        self,
        frames: Tensor,
        image_indices: Tensor | None,
        boxes: Tensor,
        gray_level: float = 1.0,
        angles: Tensor | None = None,
    ) -> Tensor:
        """Return (K, 3, roi_size, roi_size) crops, each with zero mean color.

        Args:
            frames: (B, H, W, 3) BGR.
            image_indices: (K,) each box's frame; None for a single frame.
            boxes: (K, 4).
            gray_level: the value of one gray level in `frames`.
            angles: (K,) the windows' rotations in radians.
        """
        centers, sides = self.compute_windows(boxes)
        if angles is None:
            offsets = sides * self.grid_offsets
            xs = (centers[:, :1] + offsets)[:, None]
            ys = (centers[:, 1:] + offsets)[..., None]
        else:
            cos = (sides * angles.cos()[:, None])[..., None]
            sin = (sides * angles.sin()[:, None])[..., None]
            x_offsets = self.grid_offsets
            y_offsets = self.grid_offsets[:, None]
            xs = centers[:, :1, None] + cos * x_offsets - sin * y_offsets
            ys = centers[:, 1:, None] + sin * x_offsets + cos * y_offsets
        crops = _gather_pixels(frames, image_indices, xs, ys)
        crops = crops - crops.mean((2, 3), keepdim=True)
        contrast = crops.square().mean((1, 2, 3), keepdim=True).sqrt()
        return crops / (contrast + self.contrast_epsilon * gray_level)


def _gather_pixels(frames: Tensor, image_indices: Tensor | None, xs: Tensor, ys: Tensor) -> Tensor:
    """Return (K, 3, S, S) pixels at points that broadcast to (K, S, S), replicating the border.

    Only those pixels are converted to float, so the cost does not depend on the frame's size.
    """
    _, height, width, _ = torch._shape_as_tensor(frames).unbind()
    rows = ys.long().clamp(min=0).minimum(height - 1)
    columns = xs.long().clamp(min=0).minimum(width - 1)
    if image_indices is not None:
        rows = rows + image_indices[:, None, None] * height
    return frames.reshape(-1, 3)[rows * width + columns].float().permute(0, 3, 1, 2)
