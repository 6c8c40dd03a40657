"""A 3D radial scan: spokes from the centre of k-space, sparse at its rim, then gridded."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft

from xelungseg.imaging import separable
from xelungseg.imaging.volume import Volume
from xelungseg.simulation import reader
from xelungseg.simulation.anatomy import AIRWAY
from xelungseg.simulation.scanner import Acquisition, band_limit, lung_box, noisy

MATRICES = (32, 48, 64, 64, 64, 64, 64, 80, 96)


@dataclass(frozen=True)
class Protocol:
    field_mm: float
    matrix: int
    image_matrix: int
    spokes: int


def acquire(
    gas: Volume,
    labels: np.ndarray,
    snr: float,
    rng: np.random.Generator,
    protocol: Protocol | None = None,
) -> Acquisition:
    axes, step = gas.axes(), gas.spacing[0]
    centre, extent = lung_box(labels, step)
    protocol = protocol or _draw_protocol(extent.max(), step, rng)
    field, matrix, shown = protocol.field_mm, protocol.matrix, protocol.image_matrix
    centre = centre + rng.normal(0, 0.15, 3) * np.clip(field - extent, 20, 100)
    samples = [separable.centred(matrix, field / matrix, middle) for middle in centre]
    encode = [
        band_limit(axis, at, matrix, field) * (np.abs(axis - middle) < 0.52 * field)
        for axis, at, middle in zip(axes, samples, centre, strict=True)
    ]
    signal, noise = _sample_k_space(separable.apply(gas.voxels, encode), protocol.spokes, rng)
    if rng.random() < 0.6:
        noise = _streaked(noise, rng)
    lungs = separable.apply(labels % AIRWAY > 0, list(map(separable.interpolate, axes, samples)))
    acquired = noisy(signal, noise, lungs > 0.5, snr)

    image_axes = [separable.centred(shown, field / shown, middle) for middle in centre]
    zero_fill = [band_limit(*pair, matrix, field) for pair in zip(samples, image_axes, strict=True)]
    real, imaginary = (separable.apply(part, zero_fill) for part in (acquired.real, acquired.imag))
    image = np.sqrt(real**2 + imaginary**2)
    mask = reader.outline_volume(gas.with_voxels(labels), image_axes)
    return Acquisition(Volume.from_axes(image, image_axes), Volume.from_axes(mask, image_axes))


def _draw_protocol(extent: float, step: float, rng: np.random.Generator) -> Protocol:
    tight = rng.random() < 0.25
    field = extent * rng.uniform(0.98, 1.2) if tight else max(extent * 1.1, rng.uniform(300, 480))
    matrix = min(int(rng.choice(MATRICES)), 16 * int(field / step / 16))
    shown = min(round(matrix * rng.choice([1, 1.5, 2], p=(0.25, 0.45, 0.3))), 128)
    return Protocol(field, matrix, shown, round(matrix**2 * rng.choice([0.3, 0.6, 1.2, 2.4])))


def _sample_k_space(
    image: np.ndarray, spokes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The complex image and noise that come through spokes of decaying, unsteady strength."""
    matrix = len(image)
    cells, weights, radius = _spokes(matrix, spokes)
    strength = np.exp(-rng.uniform(0, 1.5) * np.linspace(0, 1, spokes))
    strength *= rng.normal(1, rng.uniform(0, 0.25), spokes)
    weights = weights * (strength / strength.mean())[:, None]
    passed = np.bincount(cells.ravel(), weights.ravel(), matrix**3).reshape(image.shape)
    passed = np.where(radius < 3, 1, passed).astype(np.float32)
    taper = np.exp(-rng.uniform(0.2, 3) * (radius / (matrix / 2)) ** 2)
    # Noise lies on the spokes too, and density compensation raises it with the radius.
    spread = np.abs(passed) ** 0.5 * taper * (1 + radius) ** rng.uniform(0, 1)
    white = rng.standard_normal((*image.shape, 2), np.float32).view(np.complex64)[..., 0]
    return fft.ifftn(fft.fftn(image) * (passed * taper)), fft.ifftn(white * spread)


@cache
def _spokes(matrix: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The k-space cell and weight of each sample on each spoke, and every cell's radius."""
    n = np.arange(count)
    height, turn = 2 * (n * 0.4656 % 1) - 1, 2 * np.pi * (n * 0.6823 % 1)  # Golden means.
    ring = np.sqrt(1 - height**2)
    reach = np.arange(0, matrix / 2, 0.5)
    points = np.array([ring * np.cos(turn), ring * np.sin(turn), height])[..., None] * reach
    cells = np.ravel_multi_index(tuple(np.rint(points).astype(int)), (matrix,) * 3, mode="wrap")
    k = fft.fftfreq(matrix, 1 / matrix).astype(np.float32)
    radius = np.sqrt(k[:, None, None] ** 2 + k[:, None] ** 2 + k**2)
    # Each sampled cell counts once, raised so that every shell keeps its full weight.
    hits = np.bincount(cells.ravel(), minlength=matrix**3)
    shell = np.rint(radius).astype(int).ravel()
    sampled = np.bincount(shell, hits > 0) / np.maximum(np.bincount(shell), 1)
    return cells, 1 / (hits[cells] * np.maximum(sampled[shell[cells]], 0.15)), radius


def _streaked(noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Away from the centre, sparse spokes draw the noise out into rays, and raise it."""
    middle = (len(noise) - 1) / 2
    offsets = np.indices(noise.shape, np.float32) - middle
    radius = np.sqrt((offsets**2).sum(axis=0)) / middle
    pull = rng.uniform(0.25, 0.5)
    index = np.rint(offsets * ((0.95 - pull + pull * radius) / np.maximum(radius, 0.3)) + middle)
    rays = noise.take(np.ravel_multi_index(tuple(index.astype(int)), noise.shape, mode="wrap"))
    share = np.clip((radius - 0.25) * rng.uniform(1, 3), 0, 1)
    return noise * (1 - 0.7 * share) + rays * share * rng.uniform(0.9, 1.4)
