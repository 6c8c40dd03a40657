"""What every kind of scan has in common: a coil, a limited band of k-space, and noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xelungseg.imaging.volume import Volume, bounding_box
from xelungseg.simulation import fields
from xelungseg.simulation.anatomy import AIRWAY


@dataclass(frozen=True, eq=False)
class Acquisition:
    """A magnitude image, and on its grid the lungs as a reader would outline them."""

    image: Volume
    mask: Volume


def coil_bias(gas: Volume, rng: np.random.Generator) -> Volume:
    """A vest coil is brightest near its loops and fades towards the neck and the bases."""
    if rng.random() < 0.3:
        return gas
    axes = gas.axes()
    exponent = rng.uniform(0.03, 0.35) * fields.smooth_noise(rng, axes, rng.uniform(80, 200))
    y, z = (np.linspace(-1, 1, len(axis), dtype=np.float32) for axis in axes[1:])
    front_to_back = rng.normal(0, 0.3) * y + rng.uniform(0, 0.4) * y**2
    exponent += front_to_back[:, None] - rng.uniform(0, 1) * (z - rng.normal(-0.25, 0.3)) ** 2
    return gas.with_voxels(gas.voxels * np.exp(exponent))


def lung_box(labels: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the extent of the lungs."""
    low, high = (
        np.array([(part.start, part.stop - 1) for part in bounding_box(labels % AIRWAY)]).T * step
    )
    return (low + high) / 2, high - low + step


def band_limit(
    source: np.ndarray, target: np.ndarray, count: int, field: float, window: float = 0
) -> np.ndarray:
    """Fourier resampling with `count` lines of k-space: it rings, and wraps at the field's edge."""
    k = np.arange(count // 2 + 1)
    gain = np.where((k == 0) | (2 * k == count), 1, 2) * (
        1 - window * np.sin(np.pi * k / count) ** 2
    )
    into, out = (2 * np.pi / field * np.outer(positions, k) for positions in (source, target))
    kernel = (np.cos(out) * gain) @ np.cos(into).T + (np.sin(out) * gain) @ np.sin(into).T
    return kernel * (source[1] - source[0]) / field


def noisy(signal: np.ndarray, noise: np.ndarray, mask: np.ndarray, snr: float) -> np.ndarray:
    """SNR is the mean signal in the lungs over the noise's deviation in one channel."""
    deviation = float(np.abs(signal[mask > 0]).mean()) / snr
    return signal + noise * (deviation / float(noise.real[::2, ::2].std()))
