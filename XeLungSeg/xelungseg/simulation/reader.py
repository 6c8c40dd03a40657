"""The lungs as a reader would outline them on a scan's grid: the labels that the network learns."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from xelungseg.imaging import separable
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, sides_from_shares
from xelungseg.simulation.anatomy import AIRWAY

THIN_MM, THICK_MM = 4, 12
LIT_SHARE, DARK_SHARE = 0.32, 0.82
"""How much of a thick voxel must be lung for it to be outlined, where gas shows and where not."""
THICK_MARGIN_MM = 1.1
GLANCE_MM = 8


def outline_volume(labels: Volume, axes: list[np.ndarray]) -> np.ndarray:
    """On a 3D scan, every voxel that is more than half lung."""
    sigma = 0.7 * labels.spacing[0]  # Just enough to hide the simulation's own voxels.
    matrices = [_smoothed(*pair, sigma) for pair in zip(labels.axes(), axes, strict=True)]
    left, right = (separable.apply(labels.voxels == side, matrices) for side in (LEFT, RIGHT))
    return sides_from_shares(left, right)


def outline_slices(
    labels: Volume, gas: np.ndarray, axes: list[np.ndarray], through: int
) -> np.ndarray:
    """On thick slices many voxels are part lung, and readers go by what they see.

    Where gas shows, they draw a smooth line just outside it. Where none does, they keep the voxels
    that are nearly all lung, so defects stay inside. They keep clear of trachea and main bronchi.
    """
    own, step = labels.axes(), labels.spacing[0]
    thickness = axes[through][1] - axes[through][0]
    thick = float(np.interp(thickness, (THIN_MM, THICK_MM), (0, 1)))
    sigma = step * (0.7 + 0.9 * thick)

    slabs = [np.eye(len(axis)) for axis in own]
    overlap = (thickness + step) / 2 - np.abs(own[through] - axes[through][:, None])
    slabs[through] = np.clip(overlap, 0, step) / thickness
    pen = [_smoothed(*pair, sigma) for pair in zip(own, axes, strict=True)]
    pen[through] = np.eye(len(axes[through]))

    left, right, airway = (
        separable.apply(labels.voxels == n, slabs) for n in (LEFT, RIGHT, AIRWAY)
    )
    filled, signal = left + right, separable.apply(gas, slabs)
    # The eye joins patches of gas into one shape, across small defects.
    reach = [0 if axis == through else GLANCE_MM / step for axis in range(3)]
    nearby = separable.blur(signal * (filled > 0), reach) / (
        separable.blur(filled > 0, reach) + 1e-3
    )
    brightness = nearby / np.average(signal, weights=filled)
    lit = np.clip((brightness - 0.08) / 0.27, 0, 1)
    share = 0.5 + thick * (DARK_SHARE + lit * (LIT_SHARE - DARK_SHARE) - 0.5)
    # The line falls where smoothed ink crosses `level`: outside full ink, on the edge of faint ink.
    level = ndtr(-thick * THICK_MARGIN_MM / sigma)
    ink = np.clip((filled - share) / 0.3 + 0.5, 0, 1) * (2 * level + lit * (1 - 2 * level))
    left, right = (separable.apply(side * ink / (filled + 1e-6), pen) for side in (left, right))
    return sides_from_shares(left, right, level) * (
        separable.apply(airway, pen) < 0.5 - 0.48 * thick
    )


def _smoothed(source: np.ndarray, target: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((source - target[:, None]) / sigma) ** 2)
    return weights * (source[1] - source[0]) / (sigma * np.sqrt(2 * np.pi))
