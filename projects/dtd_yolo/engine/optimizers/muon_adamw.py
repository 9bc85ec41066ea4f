"""Muon for convolutions and linear layers, and AdamW for all other parameters."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor

from dtd_yolo.engine.optimizers.bfloat16_optim_wrapper import has_fast_bfloat16

# A quintic that pushes every singular value towards 1 (Jordan et al., 2024, "Muon").
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ITERS = 5
MIN_MATRIX_SIZE = 12
MOMENTUM = 0.95


def _compute_multiplier(gram: Tensor) -> Tensor:
    """Return the left multiplier of one Newton-Schulz iteration, given the Gram matrices."""
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    factor = gram.baddbmm(gram, gram, beta=cubic, alpha=quintic)
    factor.diagonal(dim1=1, dim2=2).add_(linear)
    return factor


def _orthogonalize_via_gram(matrices: Tensor) -> Tensor:
    """Iterate on the (B, M, M) Gram matrices alone, which needs float32 precision."""
    gram = matrices.bmm(matrices.mT)
    product = factor = _compute_multiplier(gram)
    for _ in range(NEWTON_SCHULZ_ITERS - 1):
        gram = factor.bmm(gram).bmm(factor)
        factor = _compute_multiplier(gram)
        product = factor.bmm(product)
    return product.bmm(matrices)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of each of the (B, M, N) matrices close to 1."""
    _, rows, columns = matrices.shape
    if rows > columns:
        return orthogonalize_matrices(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    if has_fast_bfloat16(matrices.device):
        matrices = matrices.bfloat16()
    elif columns >= 2 * rows and matrices.is_cpu:  # A GPU may round products to TF32.
        return _orthogonalize_via_gram(matrices)
    for _ in range(NEWTON_SCHULZ_ITERS):
        matrices = _compute_multiplier(matrices.bmm(matrices.mT)).bmm(matrices)
    return matrices


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_MATRIX_SIZE


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """AdamW, except that each convolution's update is its orthogonalized momentum.

    That takes equal steps along all singular directions, which converges faster in short runs.
    `torch.optim.Muon` takes no convolutions, and nothing else beside its matrices.
    `muon=False` among a `paramwise_cfg`'s custom keys leaves those layers to AdamW.
    """

    def __init__(self, params: Iterable[Any], lr: float, weight_decay: float) -> None:
        # MMEngine gives each tensor a separate group, and every group costs time in a step.
        merged: dict[tuple[float, float, bool], list[Tensor]] = defaultdict(list)
        for item in params:
            group: dict[str, Any] = item if isinstance(item, dict) else {"params": [item]}
            for weight in group["params"]:
                is_matrix = _is_matrix(weight)
                decay = group.get("weight_decay", weight_decay) * is_matrix
                uses_muon = is_matrix and group.get("muon", True)
                merged[group.get("lr", lr), decay, uses_muon].append(weight)
        # Stored optimizer state is positional, so the order of the groups must not change.
        groups = [
            {"params": merged[key], "lr": key[0], "weight_decay": key[1], "muon": key[2]}
            for key in sorted(merged, key=lambda key: key[1])
        ]
        super().__init__(groups, lr, fused=True)
        # Only the fused step could unscale gradients itself, so a loss scaler must do it.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            # On a GPU each kernel launch has a fixed cost, so weights of one shape are batched.
            weights_by_shape = defaultdict(list)
            for weight in group["params"] if group["muon"] else ():
                if weight.grad is not None:
                    weights_by_shape[weight.shape].append(weight)
            for weights in weights_by_shape.values():
                self._apply_muon_update(weights, group["lr"], group["weight_decay"])
        return super().step(closure)

    def _apply_muon_update(self, weights: list[Any], lr: float, decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:
                # AdamW expects a step count in every state that it loads.
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MOMENTUM)
        # The order of the columns does not matter, and channels-last needs no copy.
        matrices = torch.stack([gradient.movedim(1, -1) for gradient in gradients])
        directions = (
            orthogonalize_matrices(matrices.flatten(2)).reshape(matrices.shape).movedim(-1, 2)
        )
        # This scale gives the step the size of AdamW's, so one learning rate serves both.
        step = lr * 0.2 * max(matrices.flatten(2).shape[1:]) ** 0.5
        torch._foreach_mul_(weights, 1 - lr * decay)
        torch._foreach_sub_(weights, directions.float().unbind(), alpha=step)
        for weight in weights:
            weight.grad = None
