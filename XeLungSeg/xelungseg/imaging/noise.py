"""Signal-to-noise ratio."""

from __future__ import annotations

import numpy as np

RAYLEIGH = 0.655
"""The standard deviation of a magnitude image's background, in units of the true noise."""
BLOCKS = 16
"""Along each long axis."""


def snr(signal: np.ndarray, inside: np.ndarray) -> float | None:
    """The mean inside the mask over the noise, or None if the scan has no noisy background.

    Noise is the median standard deviation of the blocks that hold no lung and are not mostly
    zeros, so the trachea, streaks and padding hardly count.
    """
    sparse = tuple(slice(None, None, max(n // (4 * BLOCKS), 1)) for n in signal.shape)
    values, lungs = (_blocks(array[sparse]) for array in (signal, inside))
    quiet = values[~lungs.any(axis=1) & (np.count_nonzero(values, axis=1) > values.shape[1] / 2)]
    if len(quiet) < 8 or values.shape[1] < 8 or not lungs.any():
        return None
    level = values[lungs].mean(dtype=np.float64)
    spread = np.median((quiet / (level or 1)).std(axis=1, ddof=1))
    return float(RAYLEIGH / spread) if spread > 0 and level > 0 else None


def _blocks(array: np.ndarray) -> np.ndarray:
    """One row for each block."""
    a, b, c = (4 if n >= 32 else 1 for n in array.shape)
    x, y, z = (n // side for n, side in zip(array.shape, (a, b, c), strict=True))
    blocks = array[: x * a, : y * b, : z * c].reshape(x, a, y, b, z, c)
    return blocks.transpose(0, 2, 4, 1, 3, 5).reshape(-1, a * b * c)
