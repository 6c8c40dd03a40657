"""A sparse, smoothed look at a scan and its mask, which is all that the checks need."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xelungseg.imaging import separable
from xelungseg.imaging.volume import Volume

SAMPLING_MM = 7


@dataclass(frozen=True, eq=False)
class Survey:
    signal: np.ndarray
    """Smoothed, with the scan's maximum at 1."""
    inside: np.ndarray
    background: np.ndarray
    """Outside the mask, and not padding."""
    nearness: np.ndarray
    """The mask, blurred: about 0.5 at its edge, and under 0.02 from 16 mm out."""
    spacing: np.ndarray

    @classmethod
    def of(cls, scan: Volume, sides: Volume) -> Survey:
        strides = np.maximum(SAMPLING_MM // scan.spacing, 1).astype(int)
        sparse, spacing = tuple(slice(None, None, n) for n in strides), strides * scan.spacing
        signal, inside = scan.voxels[sparse] / scan.voxels.max(), sides.voxels[sparse] > 0
        smooth = separable.blur(signal, list(SAMPLING_MM / spacing))
        nearness = separable.blur(inside, list(8 / spacing))
        return cls(smooth, inside, ~inside & (signal != 0), nearness, spacing)

    @property
    def bright(self) -> float:
        return float(np.quantile(self.signal[self.inside], 0.75))

    @property
    def dark(self) -> float:
        return (
            float(np.quantile(self.signal[self.background], 0.25)) if self.background.any() else 0
        )

    @property
    def stray_share(self) -> float:
        """The volume of bright signal well clear of the mask, as a share of the mask's."""
        is_bright = self.signal > (self.bright + self.dark) / 2
        return float(np.count_nonzero(is_bright & (self.nearness < 0.02)) / self.inside.sum())

    @property
    def unlit_share(self) -> float:
        """The share of the mask's rim with next to no gas around it."""
        rim = self.inside & (self.nearness < 0.8)
        is_unlit = self.signal[rim] < self.dark + 0.12 * (self.bright - self.dark)
        return float(is_unlit.mean()) if rim.any() else 0
