"""Selecting the dense head's predictions that the RoI head refines at test time."""

import torch
from mmdet.registry import TASK_UTILS
from torch import Tensor
from torchvision.ops import nms

from dtd_yolo.models.task_modules.bbox_ops import compute_iou


@TASK_UTILS.register_module()
class NMSProposalSelector:
    """Keeps the `min_proposals` best objects, and up to `max_proposals` that reach `score_thr`.

    Args:
        iou_threshold: of the NMS between proposals.
        cells_per_object: about how many neighboring cells respond to one object.
        max_cells_per_object: cells compared per allowed proposal. It is large, so that
            `max_proposals` is reached before the limit on cells.
        static_nms_iters: with static shapes, the longest chain of suppressions that is resolved.
    """

    def __init__(
        self,
        iou_threshold: float = 0.3,
        cells_per_object: int = 6,
        max_cells_per_object: int = 32,
        static_nms_iters: int = 5,
    ) -> None:
        self.iou_threshold = iou_threshold
        self.cells_per_object = cells_per_object
        self.max_cells_per_object = max_cells_per_object
        self.static_nms_iters = static_nms_iters

    def select_proposals(
        self,
        boxes: Tensor,
        scores: Tensor,
        score_thr: float,
        min_proposals: int,
        max_proposals: int,
    ) -> Tensor:
        """Return indices into one image's (4, N) boxes and (N,) scores, best first."""
        # Counts stay tensors, so that an exported graph computes them for each frame.
        num_cells = (scores >= score_thr).sum()
        num_cells = num_cells.clamp(
            min_proposals * self.cells_per_object, max_proposals * self.max_cells_per_object
        )
        num_cells = num_cells.minimum(torch._shape_as_tensor(scores)[0])
        top_scores, top_inds = scores.topk(num_cells)  # type: ignore[arg-type]
        keep_inds = nms(boxes[:, top_inds].T, top_scores, self.iou_threshold)
        num_proposals = (top_scores[keep_inds] >= score_thr).sum()
        return top_inds[keep_inds[: num_proposals.clamp(min_proposals, max_proposals)]]

    def select_proposals_static(
        self,
        boxes: Tensor,
        scores: Tensor,
        score_thr: float,
        min_proposals: int,
        max_proposals: int,
    ) -> tuple[Tensor, Tensor]:
        """Select from (B, N, 4) boxes and (B, N) scores, in shapes that no score affects.

        Returns:
            (B, K, 4) boxes and (B, K) scores, which are zero in unused slots. If more cells reach
            `score_thr` than can be compared, suppressed ones fill the unused slots, so a used last
            slot always means that a limit was reached.
        """
        num_priors = int(scores.shape[1])
        num_cells = min(max_proposals * self.cells_per_object, num_priors)
        scores, top_inds = scores.topk(num_cells)
        boxes = boxes.gather(1, top_inds[..., None].expand(-1, -1, 4))
        ranks = torch.arange(num_cells, device=scores.device)
        is_candidate = (scores >= score_thr) | (ranks < min_proposals * self.cells_per_object)
        keep_mask = self._suppress_overlaps(boxes, ranks, is_candidate.float())
        has_overflow = (scores[:, -1:] >= score_thr).float() * float(num_cells < num_priors)
        scores = scores * keep_mask.maximum(has_overflow)
        # On overflow, boxes that survive NMS still rank before suppressed ones.
        keep_inds = (scores + keep_mask * has_overflow).topk(min(max_proposals, num_cells)).indices
        scores = scores.gather(1, keep_inds)
        is_used = (scores >= score_thr) | (ranks[:max_proposals] < min_proposals)
        return boxes.gather(1, keep_inds[..., None].expand(-1, -1, 4)), scores * is_used

    def _suppress_overlaps(self, boxes: Tensor, ranks: Tensor, candidate_mask: Tensor) -> Tensor:
        """Return the (B, M) float mask that NMS keeps of (B, M, 4) boxes sorted by score."""
        overlaps = compute_iou(boxes[:, :, None], boxes[:, None]) > self.iou_threshold
        can_suppress = overlaps & (ranks[:, None] < ranks)
        keep_mask = candidate_mask
        for _ in range(self.static_nms_iters):
            keep_mask = candidate_mask * (1 - (can_suppress * keep_mask[..., None]).amax(1))
        return keep_mask
