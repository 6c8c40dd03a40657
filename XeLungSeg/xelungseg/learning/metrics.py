"""How far a mask is from its reference."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, spatial

from xelungseg.imaging.memory import contiguous
from xelungseg.imaging.volume import Volume, bounding_box, dice
from xelungseg.ventilation.measures import vdp_percent

DEFECT_LEVEL = 0.3


def score(scan: Volume, mask: np.ndarray, reference: np.ndarray) -> dict[str, float | None]:
    """Errors are the mask's value less the reference's. What is undefined is None."""
    box = bounding_box(np.logical_or(mask, reference))
    scan = scan.crop(box).with_voxels(contiguous(scan.voxels[box]))
    mask, reference = contiguous(mask[box]) > 0, contiguous(reference[box]) > 0
    signal = scan.voxels[reference]
    defect = signal < DEFECT_LEVEL * signal.mean(dtype=np.float64)
    found, lit = mask.any(), scan.voxels[mask].sum() > 0 and signal.sum() > 0
    return {
        "dice": dice(mask, reference),
        "surface_distance_mm": surface_distance(mask, reference, scan.spacing) if found else None,
        "volume_error_percent": 100 * (np.count_nonzero(mask) / np.count_nonzero(reference) - 1),
        "vdp_error_points": vdp_percent(scan, mask) - vdp_percent(scan, reference) if lit else None,
        "defect_recall": float(mask[reference][defect].mean()) if defect.any() else None,
    }


def surface_distance(a: np.ndarray, b: np.ndarray, spacing: np.ndarray) -> float:
    """The mean, over both masks' surface voxels, of the distance to the other's surface."""
    points = [np.argwhere(mask & ~ndimage.binary_erosion(mask)) * spacing for mask in (a, b)]
    distances = [
        spatial.KDTree(other, balanced_tree=False).query(own, workers=-1)[0]
        for own, other in (points, points[::-1])
    ]
    return float(np.concatenate(distances).mean())
