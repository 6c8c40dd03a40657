"""Small changes to a stored scan that keep its mask true. Never a mirror: sides matter."""

from __future__ import annotations

import numpy as np

from xelungseg.imaging.volume import Volume
from xelungseg.learning.sources import Visit
from xelungseg.simulation.scanner import coil_bias


def augment(visit: Visit, rng: np.random.Generator) -> Visit:
    """Another body size, coil, contrast and noise level."""
    scan, mask, proton, _ = visit
    affine = scan.affine @ np.diag([*np.exp(rng.normal(0, 0.05, 3)), 1])
    voxels = np.maximum(coil_bias(scan, rng).voxels, 0).astype(np.float32)
    voxels = (voxels / voxels[mask.voxels > 0].mean()) ** rng.uniform(0.85, 1.2)
    noise = rng.standard_normal((2, *voxels.shape), np.float32) * rng.exponential(0.06)
    noisy = np.sqrt((voxels + noise[0]) ** 2 + noise[1] ** 2)
    return Visit(
        Volume(noisy, affine), Volume(mask.voxels, affine), proton and Volume(proton.voxels, affine)
    )
