import torch
from mmdet.registry import TASK_UTILS
from torch import Tensor
from torch.nn import functional

from dtd_yolo.models.task_modules.bbox_ops import (
    centers_and_sizes_to_xyxy,
    xyxy_to_centers_and_sizes,
)
from dtd_yolo.utils.errors import UserError


@TASK_UTILS.register_module()
class RoIAugmentation:
    """Training-time changes to RoIs, which leave shape as the only reliable feature.

    Args:
        jitter_ratio: the largest shift of a proposal as a fraction of its size, and half the
            largest change in its log size. Proposals on training images are too accurate.
        rotate_prob: the probability of rotating a window. A rotated RoI has no box loss.
        max_rotate_angle: in radians.
        desaturate_prob: the probability of removing some or all color.
        desaturate_strength: the removed fraction is uniform up to this, and clipped to 1.
        blur_prob: the probability of downscaling and upscaling again.
        blur_scale_range: the range of that scale.
        invert_prob: the probability of negating the crop.
    """

    def __init__(
        self,
        jitter_ratio: float = 0.15,
        rotate_prob: float = 0.4,
        max_rotate_angle: float = 0.4,
        desaturate_prob: float = 0.5,
        desaturate_strength: float = 1.5,
        blur_prob: float = 0.2,
        blur_scale_range: tuple[float, float] = (0.25, 0.6),
        invert_prob: float = 0.15,
    ) -> None:
        self.jitter_ratio = jitter_ratio
        self.rotate_prob = rotate_prob
        self.max_rotate_angle = max_rotate_angle
        self.desaturate_prob = desaturate_prob
        self.desaturate_strength = desaturate_strength
        self.blur_prob = blur_prob
        self.blur_scale_range = blur_scale_range
        self.invert_prob = invert_prob
        for name, value in vars(self).items():
            if name.endswith("_prob") and not 0 <= value <= 1:
                raise UserError(f"RoIAugmentation: {name} must be 0 to 1, not {value}")

    def augment_windows(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return (K, 4) jittered boxes and (K,) rotation angles."""
        centers, sizes = xyxy_to_centers_and_sizes(boxes)
        noise = torch.empty_like(boxes).uniform_(-self.jitter_ratio, self.jitter_ratio)
        boxes = centers_and_sizes_to_xyxy(
            centers + noise[:, :2] * sizes, sizes * (2 * noise[:, 2:]).exp()
        )
        angles = boxes.new_empty(len(boxes)).uniform_(-self.max_rotate_angle, self.max_rotate_angle)
        return boxes, angles * (torch.rand_like(angles) < self.rotate_prob)

    def augment_crops(self, crops: Tensor) -> Tensor:
        """Change the appearance of (K, 3, S, S) normalized crops."""
        draws = crops.new_empty(4, len(crops), 1, 1, 1).uniform_()
        desaturate_draws, blur_draws, invert_draws, strength_draws = draws
        gray_fractions = (self.desaturate_strength * strength_draws).clamp(max=1)
        gray_fractions = gray_fractions * (desaturate_draws < self.desaturate_prob)
        crops = crops.lerp(crops.mean(1, keepdim=True), gray_fractions)

        roi_size = crops.shape[2]
        min_scale, max_scale = self.blur_scale_range
        scale = min_scale + (max_scale - min_scale) * torch.rand(())
        downscaled = functional.interpolate(crops, max(1, int(roi_size * scale)), mode="area")
        blurred = functional.interpolate(downscaled, roi_size, mode="bilinear")
        crops = blurred.where(blur_draws < self.blur_prob, crops)
        return crops.where(invert_draws >= self.invert_prob, -crops)
