"""The shape prior's networks, after Oktay et al. 2018. Volumes are (batch, x, y, z)."""

from __future__ import annotations

import math
from itertools import pairwise

from torch import Tensor, nn

WIDTHS = (1, 8, 16, 32, 64)
CODE_LENGTH = 64


def _coarsest(grid: tuple[int, ...]) -> tuple[int, ...]:
    return WIDTHS[-1], *(side >> (len(WIDTHS) - 1) for side in grid)


def _normalised(width: int) -> list[nn.Module]:
    """By groups, so that a code does not depend on the batch or on whether the net is training."""
    return [nn.GroupNorm(4, width), nn.ReLU(inplace=True)]


class Encoder(nn.Sequential):
    """From a mask to its code or, as the predictor, from an image to its mask's code.

    A code has mean 0 and deviation 1. That fixes the scale of distances, which could otherwise be
    made small by shrinking every code.
    """

    def __init__(self, grid: tuple[int, ...]) -> None:
        layers: list[nn.Module] = []
        for fine, coarse in pairwise(WIDTHS):
            layers += [nn.Conv3d(fine, coarse, 4, 2, 1), *_normalised(coarse)]
        super().__init__(
            *layers,
            nn.Flatten(),
            nn.Linear(math.prod(_coarsest(grid)), CODE_LENGTH),
            nn.LayerNorm(CODE_LENGTH, elementwise_affine=False),
        )

    def forward(self, volume: Tensor) -> Tensor:
        return super().forward(volume[:, None]).float()


class Decoder(nn.Sequential):
    """From a code to its mask's logits."""

    def __init__(self, grid: tuple[int, ...]) -> None:
        shape = _coarsest(grid)
        layers: list[nn.Module] = [nn.Linear(CODE_LENGTH, math.prod(shape)), nn.Unflatten(1, shape)]
        for coarse, fine in pairwise(reversed(WIDTHS)):
            layers += [*_normalised(coarse), nn.ConvTranspose3d(coarse, fine, 4, 2, 1)]
        super().__init__(*layers)

    def forward(self, code: Tensor) -> Tensor:
        return super().forward(code)[:, 0].float()
