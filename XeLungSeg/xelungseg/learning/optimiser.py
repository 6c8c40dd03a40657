"""Muon (Jordan et al. 2024) for the inner layers, AdamW for the rest.

Muon needs fewer steps than AdamW alone, and on a CPU steps are what training is short of.
PyTorch's own Muon takes only matrices, and is missing from the oldest release that we support.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Optimiser:
    """Not a `torch.optim.Optimizer`: making one imports PyTorch's compiler, which takes seconds."""

    def __init__(self, parameters: list[torch.nn.Parameter], weight_decay: float) -> None:
        self._weight_decay = weight_decay
        self._kernels: list[Tensor] = [each for each in parameters if _is_inner(each)]
        self._rest: list[Tensor] = [each for each in parameters if not _is_inner(each)]
        self._momenta, self._means, self._squares = (
            [torch.zeros_like(each) for each in group]
            for group in (self._kernels, self._rest, self._rest)
        )
        self._steps = [torch.zeros(()) for _ in self._rest]

    def state(self) -> dict[str, Tensor]:
        """The live tensors, under their names in a checkpoint."""
        kinds = {
            "0/{}/momentum": self._momenta,
            "1/{}/exp_avg": self._means,
            "1/{}/exp_avg_sq": self._squares,
            "1/{}/step": self._steps,
        }
        return {name.format(n): each for name, kind in kinds.items() for n, each in enumerate(kind)}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            momentum.lerp_(_gradient(kernel), 0.05)
            matrix = _gradient(kernel).lerp(momentum, 0.95).flatten(1)
            # Scaled so that an update is as large as AdamW's at the same rate.
            update = _orthogonalised(matrix) * 0.2 * max(matrix.shape) ** 0.5
            kernel.mul_(1 - rate * self._weight_decay)
            kernel.sub_(update.reshape(kernel.shape), alpha=rate)
        adamw(
            self._rest,
            list(map(_gradient, self._rest)),
            self._means,
            self._squares,
            [],
            self._steps,
            lr=rate,
            beta1=0.9,
            beta2=0.99,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )


def _is_inner(parameter: Tensor) -> bool:
    """An outer layer is known by the one or two channels of the image or logits at its end."""
    return parameter.ndim > 1 and min(parameter.shape[:2]) > 2


def _gradient(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad


def _orthogonalised(matrix: Tensor) -> Tensor:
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
