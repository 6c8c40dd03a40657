"""Removal of stray islands."""

from __future__ import annotations

import numpy as np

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
        inside = possible[box]
        pieces, values = pieces_of(inside), probability[box][inside]
        sizes = np.bincount(pieces, values > 0.5)
        cleaned[box][inside] = values * (sizes >= SMALLEST_SHARE * sizes.sum())[pieces]
    return cleaned


def pieces_of(inside: np.ndarray) -> np.ndarray:
    """For each voxel inside, a number that it shares with all those joined to it face to face.

    SciPy and ITK can do this, but importing either takes longer than the network does.
    """
    starts = _starts(inside)
    runs = starts.cumsum(dtype=np.int32).reshape(inside.shape) - 1
    links = []
    for axis in (0, 1):
        lung, run = inside.swapaxes(0, axis), runs.swapaxes(0, axis)
        meet = _starts(lung[:-1] & lung[1:])
        links.append([run[:-1][meet], run[1:][meet]])
    pairs, root = np.hstack(links), np.arange(starts.sum())
    while (pairs := pairs[:, pairs[0] != pairs[1]]).size:
        root[pairs.max(axis=0)] = pairs.min(axis=0)
        while (root[root] != root).any():
            root = root[root]
        pairs = root[pairs]
    return root[runs[inside]]


def _starts(inside: np.ndarray) -> np.ndarray:
    """The first voxel of each unbroken run along the last axis."""
    return inside & np.diff(inside, prepend=False)
