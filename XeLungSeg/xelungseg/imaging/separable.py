"""Resampling and filtering as one small matrix per axis, which BLAS applies in milliseconds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xelungseg.imaging.memory import contiguous


def apply(voxels: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each axis of a 3D array by its (new size, old size) matrix, in float32."""
    result = contiguous(voxels, np.float32)
    for axis in sorted(range(3), key=lambda a: matrices[a].shape[0] / matrices[a].shape[1]):
        matrix = matrices[axis].astype(np.float32)
        matrix[np.abs(matrix) < 1e-7] = 0  # Gaussian tails would make slow, denormal products.
        a, b, c = result.shape
        if axis == 0:
            result = (matrix @ result.reshape(a, b * c)).reshape(-1, b, c)
        elif axis == 1:
            result = matrix @ result
        else:
            result = (result.reshape(a * b, c) @ matrix.T).reshape(a, b, -1)
    return result


def linear(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Linear interpolation between evenly spaced positions, averaging where the target is coarser.

    Everything beyond the source counts as zero, so padding it with zeros changes nothing.
    """
    step = source[1] - source[0]
    width = max(step, target[1] - target[0])
    reach = int(np.ceil(width / step))
    nearest = np.round((target - source[0]) / step)[:, None] + np.arange(-reach, reach + 1)
    total = _tent(source[0] + nearest * step - target[:, None], width).sum(axis=1, keepdims=True)
    return _tent(source - target[:, None], width) / total


def interpolate(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Linear interpolation at the target's points, with no averaging. Beyond the source is zero."""
    return _tent(source - target[:, None], source[1] - source[0])


def blur(voxels: np.ndarray, sigmas: Sequence[float]) -> np.ndarray:
    """A Gaussian filter with a width in voxels for each axis. Beyond the edge is zero."""
    matrices = []
    for size, sigma in zip(voxels.shape, sigmas, strict=True):
        index = np.arange(size)
        kernel = np.exp(-0.5 * ((index - index[:, None]) / max(sigma, 1e-3)) ** 2)
        matrices.append(kernel / kernel[size // 2].sum())
    return apply(voxels, matrices)


def centred(count: int, step: float, centre: float = 0.0) -> np.ndarray:
    """Evenly spaced positions around a centre."""
    return centre + (np.arange(count) - (count - 1) / 2) * step


def _tent(distance: np.ndarray, width: float) -> np.ndarray:
    return np.maximum(1 - np.abs(distance) / width, 0)
