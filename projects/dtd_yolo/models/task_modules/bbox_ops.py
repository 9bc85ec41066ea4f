"""Geometry on (..., 4) boxes that broadcast against each other, without device synchronization."""

import torch
from torch import Tensor

EPSILON = 1e-7


def xyxy_to_centers_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def centers_and_sizes_to_xyxy(centers: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centers - sizes / 2, centers + sizes / 2], -1)


def _compute_areas(sizes: Tensor) -> Tensor:
    # The gradient of `prod` counts zeros on the host.
    return sizes[..., 0] * sizes[..., 1]


def compute_iou(first: Tensor, second: Tensor) -> Tensor:
    top_left = first[..., :2].maximum(second[..., :2])
    bottom_right = first[..., 2:].minimum(second[..., 2:])
    intersection = _compute_areas((bottom_right - top_left).clamp(min=0))
    first_area = _compute_areas(first[..., 2:] - first[..., :2])
    second_area = _compute_areas(second[..., 2:] - second[..., :2])
    return intersection / (first_area + second_area - intersection + EPSILON)


def compute_nwd(first: Tensor, second: Tensor, constant: float) -> Tensor:
    """Return exp(−W / `constant`) for the Wasserstein distance W between the boxes' Gaussians."""
    first_centers, first_sizes = xyxy_to_centers_and_sizes(first)
    second_centers, second_sizes = xyxy_to_centers_and_sizes(second)
    center_term = (first_centers - second_centers).square().sum(-1)
    size_term = ((first_sizes - second_sizes) / 2).square().sum(-1)
    return torch.exp(-(center_term + size_term + EPSILON).sqrt() / constant)


def compute_center_offsets(boxes: Tensor, targets: Tensor) -> Tensor:
    """Return the L1 distance between centers, in units of the target's width and height."""
    centers = (boxes[..., :2] + boxes[..., 2:]) / 2
    target_centers, target_sizes = xyxy_to_centers_and_sizes(targets)
    return ((centers - target_centers) / target_sizes).abs().sum(-1)
