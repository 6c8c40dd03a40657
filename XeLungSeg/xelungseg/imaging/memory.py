"""Files hold voxels first axis fastest, and NumPy wants the last axis fastest."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike


def contiguous(voxels: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """As `np.ascontiguousarray` in 3D, which takes up to ten times as long to transpose a scan.

    It misses the processor's cache at every voxel. One plane at a time fits in there.
    """
    fastest = int(np.abs(voxels.strides).argmin())
    if fastest == 2:
        return np.ascontiguousarray(voxels, dtype)
    result = np.empty_like(voxels, dtype, order="C")
    for target, plane in zip(*(a.swapaxes(0, 1 - fastest) for a in (result, voxels)), strict=True):
        target[:] = plane.copy("K")
    return result
