"""What happens to an image between the scanner and us."""

from __future__ import annotations

import numpy as np

from xelungseg.imaging import separable
from xelungseg.imaging.volume import bounding_box
from xelungseg.simulation.scanner import Acquisition


def export(acquisition: Acquisition, rng: np.random.Generator) -> Acquisition:
    """Perhaps smoothed, denoised, clipped to 8 bits, given a zero border, or cropped."""
    image, mask = acquisition.image, acquisition.mask
    voxels, spacing = image.voxels, image.spacing
    if rng.random() < 0.45:  # Filters, and the interpolation that registration brings.
        sigmas = np.minimum(rng.uniform(0.8, 3.2) / spacing, 2)
        if rng.random() < 0.6:
            sigmas = np.maximum(sigmas, rng.uniform(0.25, 0.5))
        voxels = separable.blur(voxels, list(sigmas))
    sparse, outside = voxels[::2, ::2, ::2], mask.voxels[::2, ::2, ::2] == 0
    floor, bright = float(np.median(sparse[outside])), float(np.quantile(sparse[~outside], 0.98))
    if rng.random() < 0.25:
        cut = min(floor * rng.uniform(0.7, 2.5), 0.3 * bright)
        voxels = np.maximum(voxels - cut, 0) if rng.random() < 0.7 else voxels * (voxels > cut)
        bright -= cut / 2
    if rng.random() < 0.25:
        voxels = bright * (voxels / bright) ** rng.uniform(0.75, 1.3)
    if rng.random() < 0.3:
        voxels = np.rint(np.minimum(voxels * (255 / bright / rng.uniform(0.7, 1.6)), 255))
    image = image.with_voxels(voxels)

    if rng.random() < 0.15:  # Spiral and radial reconstructions, and unwarping, leave round edges.
        x, y, z = (np.linspace(-1, 1, n, dtype=np.float32) ** 2 for n in voxels.shape)
        weights = spacing < 1.5 * spacing.min()
        radius = weights[0] * x[:, None, None] + weights[1] * y[:, None] + weights[2] * z
        image = image.with_voxels(voxels * ((radius < rng.uniform(1, 1.6)) | (mask.voxels > 0)))
    if rng.random() < 0.18:
        margins = np.rint(rng.uniform(-4, 20, (3, 2)) / spacing[:, None]).astype(int)
        box = [
            slice(max(part.start - before, 0), part.stop + after)
            for part, (before, after) in zip(bounding_box(mask.voxels), margins, strict=True)
        ]
        image, mask = image.crop(box), mask.crop(box)
    if rng.random() < 0.1:
        image, mask = (volume.pad(np.rint(24 / spacing).astype(int)) for volume in (image, mask))
    return Acquisition(image, mask)
