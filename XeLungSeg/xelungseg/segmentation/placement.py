"""A geometry to segment in, for a scan whose header gives none."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from xelungseg.imaging import geometry
from xelungseg.imaging.scan import Scan
from xelungseg.segmentation import compass

SURE, UNBELIEVABLE = 0.99, 0.002
MOST_TILT_DEGREES = 12
USUAL_SPREAD_MM = {"R": 70, "L": 70, "A": 42, "P": 42, "S": 50, "I": 50}
"""The standard deviation of the gas's position in simulated scans, along each direction."""
FEW_SLICES = 0.6


def doubted(scan: Scan) -> Scan:
    """Disbelieve a plausible orientation that has the chest upside down, backwards or on its side.

    A mirror image alone is only noted, because some people are built that way.
    """
    if scan.axes_were_told or not scan.knows_axes or scan.tilt_degrees > MOST_TILT_DEGREES:
        return scan
    ordered = scan.in_ras_order()
    sparse = tuple(slice(None, None, max(n // 40, 1)) for n in ordered.voxels.shape)
    chances = compass.probabilities(compass.thumbnail(ordered.voxels[sparse])[0])
    if chances["RAS"] + chances["LAS"] < UNBELIEVABLE:
        return replace(scan, knows_axes=False)
    return replace(scan, looks_mirrored=chances["RAS"] < UNBELIEVABLE)


def placed(scan: Scan) -> tuple[Scan, bool]:
    """The scan upright and at a likely size, and whether its left and right can be trusted."""
    scan = doubted(scan)
    if scan.is_placed:
        return scan, True
    bearing = compass.bearing(scan.voxels)
    axes = geometry.axes_of(scan.affine) if scan.knows_axes else bearing.code
    spacing = scan.spacing if scan.knows_spacing else _likely_spacing(scan, axes, bearing.spread)
    return geometry.guessed(scan, spacing, axes), scan.knows_axes or bearing.side_certainty >= SURE


def _likely_spacing(scan: Scan, axes: str, spread: np.ndarray) -> np.ndarray:
    """Give the gas a usual size. Voxels are taken as cubes, except across a short stack."""
    steps = np.array([USUAL_SPREAD_MM[letter] for letter in axes]) / spread
    shape = np.array(scan.voxels.shape)
    alike = shape >= FEW_SLICES * np.median(shape)
    steps[alike] = np.exp(np.log(steps[alike]).mean())
    return np.minimum(steps, geometry.FIELD_MM[1] / shape).round(2)
