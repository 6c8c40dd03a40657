"""Ventilation defect percent (VDP)."""

from __future__ import annotations

import numpy as np

DEFAULT_RECIPE = "threshold-60"


def vdp_percent(signal: np.ndarray) -> float:
    """Recipe `threshold-60`: the share of the mask's voxels below 60% of their mean."""
    return 100 * float(np.mean(signal < 0.6 * signal.mean(dtype=np.float64)))
