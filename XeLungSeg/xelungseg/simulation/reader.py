"""The lungs as a reader would outline them on a scan's grid: the labels that the network learns."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from xelungseg.imaging import separable
from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from xelungseg.simulation.anatomy import AIRWAY

THIN_MM, THICK_MM = 4, 12
THICK_SHARE = 0.35
THICK_MARGIN_MM = 1.8


def outline_volume(labels: Volume, axes: list[np.ndarray]) -> np.ndarray:
    """On a 3D scan, every voxel that is more than half lung."""
    sigma = 0.7 * labels.spacing[0]  # Just enough to hide the simulation's own voxels.
    matrices = [_smoothed(*pair, sigma) for pair in zip(labels.axes(), axes, strict=True)]
    left, right = (separable.apply(labels.voxels == side, matrices) for side in (LEFT, RIGHT))
    return _label(left, right, 0.5)


def outline_slices(labels: Volume, axes: list[np.ndarray], through: int) -> np.ndarray:
    """On thick slices, readers draw a smooth line just outside all the lung that shows clearly.

    They take in what fills less than half of the slab, and leave out only its faintest fringe.
    They keep clear of the trachea and main bronchi, even where lung shares the slab with them.
    """
    own, step = labels.axes(), labels.spacing[0]
    thickness = axes[through][1] - axes[through][0]
    thick = np.interp(thickness, (THIN_MM, THICK_MM), (0, 1))
    share, margin = 0.5 + thick * (THICK_SHARE - 0.5), thick * THICK_MARGIN_MM
    sigma = step * (0.7 + 0.4 * thick)

    slabs = [np.eye(len(axis)) for axis in own]
    overlap = (thickness + step) / 2 - np.abs(own[through] - axes[through][:, None])
    slabs[through] = np.clip(overlap, 0, step) / thickness
    pen = [_smoothed(*pair, sigma) for pair in zip(own, axes, strict=True)]
    pen[through] = np.eye(len(axes[through]))

    left, right = (separable.apply(labels.voxels == side, slabs) for side in (LEFT, RIGHT))
    filled = left + right
    shown = np.clip((filled - share) / 0.4 + 0.5, 0, 1) / (filled + 1e-6)
    left, right = (separable.apply(side * shown, pen) for side in (left, right))
    airway = separable.apply(separable.apply(labels.voxels == AIRWAY, slabs), pen)
    return _label(left, right, ndtr(-margin / sigma)) * (airway < 0.5 - 0.44 * thick)


def _label(left: np.ndarray, right: np.ndarray, level: float) -> np.ndarray:
    return (left + right > level) * (np.uint8(LEFT) + (right > left))


def _smoothed(source: np.ndarray, target: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((source - target[:, None]) / sigma) ** 2)
    return weights * (source[1] - source[0]) / (sigma * np.sqrt(2 * np.pi))
