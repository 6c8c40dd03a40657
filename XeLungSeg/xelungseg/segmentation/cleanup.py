"""Removal of stray islands."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from xelungseg.imaging.volume import bounding_box

POSSIBLE = 0.25
SMALLEST_SHARE = 0.02
"""Of the whole mask. The smallest lobe, the right middle, is about four times this."""


def without_islands(probability: np.ndarray) -> np.ndarray:
    """Zero the pieces too small to be a lobe. Where lung is possible between two, they are one."""
    cleaned = probability.copy()
    possible = probability > POSSIBLE
    if possible.any():
        box = bounding_box(possible)
        pieces, count = ndimage.label(possible[box])
        sizes = np.bincount(pieces[probability[box] > 0.5], minlength=count + 1)
        stray = sizes < SMALLEST_SHARE * sizes.sum()
        stray[0] = False
        cleaned[box][stray[pieces]] = 0
    return cleaned
