"""The average of many lung shapes: a pair of lungs that belongs to nobody."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from xelungseg.imaging import separable
from xelungseg.imaging.volume import Volume, bounding_box
from xelungseg.simulation.shapes import LOBES

STORED = Path(__file__).with_name("mean_shape.nrrd")  # Slicer reads NRRD with nothing installed.


def mean_shape(shapes: Iterable[Volume], step_mm: float = 2.0) -> Volume:
    """Fit every shape into one box, keep the voxels most often lung, and restore the mean size."""
    common = np.linspace(-0.02, 1.02, 80)
    votes = np.zeros((len(LOBES), *[len(common)] * 3), np.float32)
    extents = []
    for shape in shapes:
        into_box = [separable.linear(np.linspace(0, 1, n), common) for n in shape.voxels.shape]
        votes += [separable.apply(shape.voxels == lobe, into_box) for lobe in LOBES]
        extents.append(shape.spacing * shape.voxels.shape)
    extent = np.mean(extents, axis=0)
    axes = [np.arange(0, side, step_mm) for side in extent]
    to_size = [
        separable.interpolate(common * side, axis) for side, axis in zip(extent, axes, strict=True)
    ]
    shares = np.array([separable.apply(lobe / len(extents), to_size) for lobe in votes])
    lung = shares.sum(axis=0)
    level = np.quantile(lung, 1 - lung.mean())  # Keeps the mean volume.
    lobes = ((lung > level) * (shares.argmax(axis=0) + 1)).astype(np.uint8)
    return Volume.from_axes(lobes, axes).crop(bounding_box(lobes))
