"""Which way a patient lies, from the gas alone, for scans whose headers do not say.

A small network scores a thumbnail of the gas in each of the 48 axis orders. The thumbnail is
scaled to the gas, so no voxel size is needed. `xelungseg.learning.compass` trains the network.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import permutations, product
from pathlib import Path

import numpy as np

from xelungseg.imaging import separable

WEIGHTS = Path(__file__).parents[1] / "models" / "compass.npz"
SIDE = 14
REACH = 2.3
"""The thumbnail's half-width, in standard deviations of the gas's position."""
CODES = [
    "".join(("RL", "AP", "SI")[axis][flip] for axis, flip in zip(order, flips, strict=True))
    for order, flips in product(permutations(range(3)), product((0, 1), repeat=3))
]
"""Where each of the array's axes runs towards."""


@dataclass(frozen=True)
class Bearing:
    code: str
    side_certainty: float
    """The probability that the same axis runs towards the same side, whatever the others do."""
    spread: np.ndarray
    """The standard deviation of the gas's position along each array axis, in voxels."""


def thumbnail(voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cube around the gas, and the gas's spread."""
    own = [np.arange(n, dtype=float) for n in voxels.shape]
    axes = [separable.centred(min(n, 40), n / min(n, 40), (n - 1) / 2) for n in voxels.shape]
    scaled = voxels / (np.abs(voxels).max() or 1)
    coarse = separable.apply(scaled, list(map(separable.linear, own, axes)))
    gas = coarse > coarse.mean()
    for _ in range(6):  # Halfway between the means of gas and background.
        if gas.all() or not gas.any():
            break
        rest = coarse[~gas & (coarse != 0)]
        level, floor = coarse[gas].mean(), np.median(rest) if rest.size else 0
        gas = coarse > (level + floor) / 2
    else:
        coarse = np.clip((coarse - floor) / (level - floor), 0, 1.5)
    weight = np.clip(coarse - 0.3, 1e-9, 0.3)
    matrices, spread = [], []
    for number, axis in enumerate(axes):
        profile = weight.sum(axis=tuple({0, 1, 2} - {number}))
        middle = np.average(axis, weights=profile)
        spread.append(max(np.sqrt(np.average((axis - middle) ** 2, weights=profile)), 0.3))
        cells = separable.centred(SIDE, 2 * REACH * spread[-1] / SIDE, middle)
        matrices.append(separable.linear(axis, cells))
    return separable.apply(np.clip(coarse - 0.1, 0, None) ** 0.5, matrices), np.array(spread)


@cache
def readings() -> np.ndarray:
    """For each code, the flat indices that put a thumbnail with those axes in RAS order."""
    rows = []
    for code in CODES:
        cells = np.arange(SIDE**3).reshape((SIDE,) * 3)
        cells = np.flip(cells, tuple(n for n, letter in enumerate(code) if letter in "LPI"))
        rows.append(cells.transpose(np.argsort(["RLAPSI".index(c) for c in code])).ravel())
    return np.array(rows)


def probabilities(cube: np.ndarray) -> dict[str, float]:
    """Of each code, for a thumbnail."""
    first, bias, second = _weights(WEIGHTS)
    scores = np.maximum(cube.ravel()[readings()] @ first + bias, 0) @ second
    odds = np.exp(scores - scores.max())
    return dict(zip(CODES, (odds / odds.sum()).tolist(), strict=True))


def bearing(voxels: np.ndarray) -> Bearing:
    cube, spread = thumbnail(voxels)
    chances = probabilities(cube)
    best = max(CODES, key=lambda code: chances[code])
    axis = next(n for n, letter in enumerate(best) if letter in "RL")
    return Bearing(best, sum(p for code, p in chances.items() if code[axis] == best[axis]), spread)


@cache
def _weights(path: Path) -> list[np.ndarray]:
    with np.load(path) as stored:
        return [stored[name].astype(np.float32) for name in ("first", "bias", "second")]
