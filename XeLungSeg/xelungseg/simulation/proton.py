"""A 1H image of a simulated chest: dark lungs in a plain body, to check a mask against."""

from __future__ import annotations

import numpy as np

from xelungseg.imaging import separable
from xelungseg.imaging.volume import Volume, bounding_box
from xelungseg.simulation import fields
from xelungseg.simulation.anatomy import Chest
from xelungseg.simulation.fields import sigmoid


def proton_image(chest: Chest, like: Volume, rng: np.random.Generator) -> Volume:
    """On the grid of `like`, a gas scan of the same chest. Soft tissue is about 1."""
    axes = [axis + origin for axis, origin in zip(like.axes(), like.affine[:3, 3], strict=True)]
    own_axes = chest.volume(chest.lobes).axes()
    to_scan = list(map(separable.linear, own_axes, axes))
    lung = separable.apply((chest.lobes > 0) * (1 - 0.8 * chest.vessels), to_scan)
    air = np.maximum(0.88 * lung, separable.apply(chest.airways, to_scan))

    # From here positions run from -1 to 1 across the lungs.
    spans = [axis[part] for axis, part in zip(own_axes, bounding_box(chest.lobes), strict=True)]
    scaled = [
        (axis - span.mean()) / (np.ptp(span) / 2) for axis, span in zip(axes, spans, strict=True)
    ]
    x, y, z = np.meshgrid(*(axis.astype(np.float32) for axis in scaled), indexing="ij", sparse=True)
    neck = sigmoid((z - 1.22) * 14)
    width = (1.24 + 0.2 * sigmoid((z - 0.55) * 8)) * (1 - 0.68 * neck)
    depth = 1.32 - 0.28 * sigmoid((z - 0.75) * 5) - 0.4 * neck
    radius = (np.abs(x / width) ** 2.8 + np.abs(y / depth) ** 2.8) ** (1 / 2.8)

    tissue = (
        0.85 + 0.05 * fields.smooth_noise(rng, axes, 14) + 0.06 * fields.smooth_noise(rng, axes, 45)
    )
    fat = sigmoid((radius - 0.92) * 70)
    heart = sigmoid(
        (1 - ((x + 0.14) / 0.42) ** 2 - ((y - 0.35) / 0.5) ** 2 - ((z + 0.28) / 0.38) ** 2) * 8
    )
    spine = sigmoid((1 - (x / 0.13) ** 2 - ((y + 0.48) / 0.2) ** 2) * 6) * sigmoid(
        6 * np.cos(34 * z) + 4
    )
    body = (tissue + 0.45 * fat + 0.2 * heart - 0.35 * spine) * sigmoid((1 - radius) * 90)
    signal = separable.blur(body * (1 - air) * np.exp(-0.18 * z**2), [0.6] * 3)
    noise = 0.035 * rng.standard_normal((2, *signal.shape), np.float32)
    return like.with_voxels(np.hypot(signal + noise[0], noise[1]))
