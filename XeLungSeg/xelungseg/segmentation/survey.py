"""A sparse, smoothed look at a scan and its mask, which is all that the checks need."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from xelungseg.imaging import separable
from xelungseg.imaging.volume import Volume

SAMPLING_MM = 7
BODY_CONTRAST, BODY_SPREAD_MM, BODY_MIDLINE, BODY_HOLES = 3, 55, 0.4, 0.13
BODY_LEVEL = 0.25
"""Of the brightest signal. Tissue has about twice this, and uneven noise around gas has less."""


@dataclass(frozen=True, eq=False)
class Survey:
    signal: np.ndarray
    """In RAS order, smoothed, with the scan's maximum at 1."""
    inside: np.ndarray
    measured: np.ndarray
    """Not padding."""
    nearness: np.ndarray
    """The mask, blurred: about 0.5 at its edge, and under 0.02 from 16 mm out."""
    spacing: np.ndarray

    @classmethod
    def of(cls, scan: Volume, sides: Volume) -> Survey:
        scan, sides = scan.in_ras_order(), sides.in_ras_order()
        strides = np.maximum(SAMPLING_MM // scan.spacing, 1).astype(int)
        sparse, spacing = tuple(slice(None, None, n) for n in strides), strides * scan.spacing
        signal, inside = scan.voxels[sparse] / scan.voxels.max(), sides.voxels[sparse] > 0
        smooth = separable.blur(signal, list(SAMPLING_MM / spacing))
        nearness = separable.blur(inside, list(8 / spacing))
        return cls(smooth, inside, signal != 0, nearness, spacing)

    @cached_property
    def bright(self) -> float:
        return float(np.quantile(self.signal[self.inside], 0.75))

    @cached_property
    def dark(self) -> float:
        background = self.signal[self.measured & ~self.inside]
        return float(np.quantile(background, 0.25)) if background.size else 0

    @cached_property
    def stray_share(self) -> float:
        """The volume of bright signal well clear of the mask, as a share of the mask's."""
        is_bright = self.signal > (self.bright + self.dark) / 2
        return float(np.count_nonzero(is_bright & (self.nearness < 0.02)) / self.inside.sum())

    def shows_a_body(self, knows_axes: bool) -> bool:
        """Whether signal runs unbroken across the midline and closes around large dark spaces.

        The mask plays no part, because what the network makes of a 1H scan is anyone's guess.
        So is the orientation found for one, so without a header's, every way round is tried.
        """
        floor = np.quantile(self.signal[self.measured], 0.1)
        level = np.median(self.signal[self.signal >= self.signal.mean()])
        bright = self.signal > (floor + level) / 2
        least = max(BODY_CONTRAST * floor, BODY_LEVEL * np.quantile(self.signal, 0.99))
        if level < least or not bright.any():
            return False
        orders = [(0, 1, 2)] if knows_axes else permutations(range(3))
        return any(_is_body(bright.transpose(order), self.spacing[order[0]]) for order in orders)

    @cached_property
    def unlit_share(self) -> float:
        """The share of the mask's rim with next to no gas around it."""
        rim = self.inside & (self.nearness < 0.8)
        is_unlit = self.signal[rim] < self.dark + 0.12 * (self.bright - self.dark)
        return float(is_unlit.mean()) if rim.any() else 0


def _is_body(bright: np.ndarray, step_mm: float) -> bool:
    profile, places = bright.sum(axis=(1, 2)), np.arange(len(bright))
    offsets = np.abs(places - np.average(places, weights=profile))
    spread = np.sqrt(np.average(offsets**2, weights=profile))
    midline = profile[offsets <= 0.4 * spread + 0.5].min() / profile.max()
    if spread * step_mm < BODY_SPREAD_MM or midline < BODY_MIDLINE:
        return False
    enclosed = ~bright
    for axis in (0, 2):
        enclosed &= np.logical_or.accumulate(bright, axis)
        enclosed &= np.flip(np.logical_or.accumulate(np.flip(bright, axis), axis), axis)
    return bool(enclosed.sum() > BODY_HOLES * bright.sum())
