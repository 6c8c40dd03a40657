"""A stack of 2D slices, each with its own share of the decaying magnetisation."""

from __future__ import annotations

import numpy as np

from xelungseg.imaging import separable
from xelungseg.imaging.volume import Volume
from xelungseg.simulation import reader
from xelungseg.simulation.fields import sigmoid
from xelungseg.simulation.scanner import Acquisition, band_limit, lung_box, noisy

SAGITTAL_CORONAL_AXIAL = (0.02, 0.8, 0.18)


def acquire(gas: Volume, labels: np.ndarray, snr: float, rng: np.random.Generator) -> Acquisition:
    axes, step = gas.axes(), gas.spacing[0]
    centre, extent = lung_box(labels, step)
    through = int(rng.choice(3, p=SAGITTAL_CORONAL_AXIAL))
    phase = int(rng.choice([a for a in range(3) if a != through]))
    pixel = rng.uniform(5, 9) if rng.random() < 0.1 else rng.uniform(step, 4.4)
    zero_fill = rng.choice([1, rng.uniform(1, 2)]) * max(1, pixel / 6 * rng.integers(2))
    window = rng.choice([0, rng.uniform(0, 1)])

    encode, reconstruct, image_axes = [], [], []
    for axis in range(3):
        if axis == through:
            positions, matrix = _select_slices(
                axes[axis], centre[axis], extent[axis], axis > 0, rng
            )
            reconstruct.append(np.eye(len(positions)))
        else:
            samples, matrix = _encode(
                axes[axis], centre[axis], extent[axis], pixel, axis == phase, rng
            )
            field, shown = len(samples) * pixel, round(len(samples) * zero_fill)
            positions = separable.centred(shown, field / shown, samples.mean())
            reconstruct.append(band_limit(samples, positions, len(samples), field, window))
        encode.append(matrix)
        image_axes.append(positions)

    mask = reader.outline_slices(gas.with_voxels(labels), gas.voxels, image_axes, through)
    acquired = separable.apply(gas.voxels, encode)
    signal, real, imaginary = (
        separable.apply(part, reconstruct)
        for part in (acquired, *rng.standard_normal((2, *acquired.shape), np.float32))
    )
    image = np.abs(noisy(signal, real + 1j * imaginary, mask, snr))
    return Acquisition(Volume.from_axes(image, image_axes), Volume.from_axes(mask, image_axes))


def _select_slices(
    axis: np.ndarray, centre: float, extent: float, may_be_partial: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The slices' positions, and what each of them excites. They may miss the lungs' ends."""
    thickness = rng.choice([rng.uniform(3.5, 9), rng.uniform(9, 20), 15], p=(0.12, 0.43, 0.45))
    thickness = min(thickness, extent / 6)
    pitch = thickness * (rng.uniform(1, 1.25) if rng.random() < 0.1 else 1)
    count = max(int(extent / pitch + rng.uniform(-0.8, 4.5)), 4)
    if may_be_partial and rng.random() < 0.05:
        count = max(round(extent / pitch * rng.uniform(0.2, 0.85)), 3)
    positions = separable.centred(count, pitch, centre + rng.uniform(-0.6, 0.6) * pitch)

    step, width = axis[1] - axis[0], thickness * rng.uniform(0.95, 1.15)
    edge = max(rng.uniform(0.03, 0.14) * width, 0.25 * step)
    distance = axis - positions[:, None]
    profile = sigmoid((distance + width / 2) / edge) - sigmoid((distance - width / 2) / edge)
    decay = np.linspace(0.5, -0.5, count) * rng.normal(0, 0.35) + rng.normal(0, 0.04, count)
    return positions, profile * step / width * np.exp(decay)[:, None]


def _encode(
    axis: np.ndarray,
    centre: float,
    extent: float,
    pixel: float,
    is_phase: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The acquired pixels' positions along one in-plane axis, and what each of them sees."""
    field = extent * (rng.uniform(0.92, 1.1) if rng.random() < 0.2 else rng.uniform(1.12, 1.7))
    middle = centre + rng.normal(0, 0.15) * max(field - extent, 20)
    count = 2 * round(field / pixel / 2)
    samples = separable.centred(count, pixel, middle)
    matrix = band_limit(axis, samples, count, count * pixel)
    if not is_phase:  # The readout is filtered; only the phase direction wraps, or has ghosts.
        matrix *= np.abs(axis - middle) < count * pixel / 2
    elif rng.random() < 0.25:
        matrix += rng.uniform(0.01, 0.07) * np.roll(matrix, rng.integers(count), axis=0)
    return samples, matrix
