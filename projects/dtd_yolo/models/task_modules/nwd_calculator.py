from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps, get_box_tensor
from torch import Tensor

from dtd_yolo.models.task_modules.bbox_ops import compute_nwd


@TASK_UTILS.register_module()
class NWDCalculator:
    """An assigner's `iou_calculator` that gives the normalized Wasserstein distance for the IoU.

    Args:
        constant: as in `NWDLoss`.
    """

    def __init__(self, constant: float = 12.8) -> None:
        self.constant = constant

    def __call__(
        self, bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", is_aligned: bool = False
    ) -> Tensor:
        first = get_box_tensor(bboxes1)[..., :4]
        second = get_box_tensor(bboxes2)[..., :4]
        if mode != "iou":  # Assigners test ignored regions with "iof".
            return bbox_overlaps(first, second, mode, is_aligned)
        return compute_nwd(first if is_aligned else first[:, None], second, self.constant)
