"""Random numbers with a shape in space. Positions are millimetres along RAS axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import ndimage

from xelungseg.imaging import separable

CELL_GRID, CELL_COUNT = 96, 1728
CELL_VOXELS = CELL_GRID / CELL_COUNT ** (1 / 3)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def smooth_noise(
    rng: np.random.Generator, axes: Sequence[np.ndarray], size_mm: float
) -> np.ndarray:
    """Noise of unit variance whose bumps are about `size_mm` wide."""
    matrices = []
    for axis in axes:
        knots = np.arange(axis[0] - rng.uniform(1, 2) * size_mm, axis[-1] + 2 * size_mm, size_mm)
        basis = np.exp(-(((axis[:, None] - knots) / (0.9 * size_mm)) ** 2))
        matrices.append(basis / np.linalg.norm(basis, axis=1, keepdims=True))
    knot_values = rng.standard_normal([m.shape[1] for m in matrices], dtype=np.float32)
    return separable.apply(knot_values, matrices)


def cells(rng: np.random.Generator, points: np.ndarray, size_mm: float) -> np.ndarray:
    """For (3, n) points, the number of the polygonal cell, about `size_mm` wide, around each."""
    turn = np.linalg.qr(rng.standard_normal((3, 3)))[0] * (CELL_VOXELS / size_mm)
    shifted = turn.astype(np.float32) @ points + rng.uniform(1e3, 2e3, (3, 1)).astype(np.float32)
    i, j, k = shifted.astype(np.int32) % CELL_GRID
    return _cell_map().take((i * CELL_GRID + j) * CELL_GRID + k)


@cache
def _cell_map() -> np.ndarray:
    seeds = np.full(CELL_GRID**3, -1, np.int16)
    seeds[np.random.default_rng(0).choice(seeds.size, CELL_COUNT, replace=False)] = range(
        CELL_COUNT
    )
    margin = int(CELL_VOXELS * 2)
    tiled = np.pad(seeds.reshape((CELL_GRID,) * 3), margin, mode="wrap")
    nearest = ndimage.distance_transform_edt(tiled < 0, return_distances=False, return_indices=True)
    return tiled[tuple(nearest)][(slice(margin, -margin),) * 3].ravel()
