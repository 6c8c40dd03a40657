"""Muon (Jordan et al. 2024) for the inner layers, AdamW for the rest.

Muon needs fewer steps than AdamW alone, and on a CPU steps are what training is short of.
PyTorch's own Muon takes only matrices, and is missing from the oldest release that we support.
"""

from __future__ import annotations

from typing import Any

import torch


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: list[torch.nn.Parameter], weight_decay: float) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 0.05)
                matrix = kernel.grad.lerp(momentum, 0.95).flatten(1)
                # Scaled so that an update is as large as AdamW's at the same rate.
                update = _orthogonalised(matrix) * 0.2 * max(matrix.shape) ** 0.5
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"])


def make_optimisers(
    parameters: list[torch.nn.Parameter], weight_decay: float
) -> list[torch.optim.Optimizer]:
    """An outer layer is known by the one or two channels of the image or logits at its end."""
    kernels: list[torch.nn.Parameter] = []
    rest: list[torch.nn.Parameter] = []
    for each in parameters:
        (kernels if each.ndim > 1 and min(each.shape[:2]) > 2 else rest).append(each)
    return [Muon(kernels, weight_decay), torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0)]


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Push every singular value towards 1 by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    identity = product = torch.eye(len(matrix), device=matrix.device)
    for _ in range(5):  # Carried out on the small Gram matrix, not on the wide kernel.
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix
