"""Small changes to a stored scan that keep its mask true. Never a mirror: sides matter."""

from __future__ import annotations

import numpy as np

from xelungseg.imaging.volume import Volume
from xelungseg.simulation.scanner import coil_bias


def augment(scan: Volume, mask: Volume, rng: np.random.Generator) -> tuple[Volume, Volume]:
    """Another body size, coil, contrast and noise level, for a pair in RAS order."""
    affine = scan.affine @ np.diag([*np.exp(rng.normal(0, 0.05, 3)), 1])
    voxels = np.maximum(coil_bias(scan, rng).voxels, 0).astype(np.float32)
    voxels = (voxels / voxels[mask.voxels > 0].mean()) ** rng.uniform(0.85, 1.2)
    noise = rng.standard_normal((2, *voxels.shape), np.float32) * rng.exponential(0.06)
    return Volume(np.hypot(voxels + noise[0], noise[1]), affine), Volume(mask.voxels, affine)
