"""Scans made worse on purpose, each with its mask still true. Masks have sides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from xelungseg.imaging import itk, noise, separable
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, bounding_box, sides_from_shares
from xelungseg.learning.sources import Visit
from xelungseg.simulation import reader

Degrade = Callable[[Visit, np.random.Generator], Visit | None]
"""None where the scan is that bad already."""


def coarsened(visit: Visit, least_mm: Sequence[float] | np.ndarray) -> Visit:
    """Each new voxel is the mean of what it covers. An axis that is coarse enough stays."""
    old, new, matrices = visit.scan.axes(), [], []
    for axis, step, least in zip(old, visit.scan.spacing, least_mm, strict=True):
        size = max(step, least)
        new.append(separable.centred(round(len(axis) * step / size), size, axis.mean()))
        overlap = np.clip((size + step) / 2 - np.abs(axis - new[-1][:, None]), 0, step)
        matrices.append(overlap / overlap.sum(axis=1, keepdims=True))
    return _resampled(visit, lambda v: Volume.from_axes(separable.apply(v.voxels, matrices), new))


def _resampled(visit: Visit, resample: Callable[[Volume], Volume]) -> Visit:
    mask = visit.mask
    sides = (mask.with_voxels((mask.voxels == side).view(np.uint8)) for side in (LEFT, RIGHT))
    left, right = (resample(side).voxels for side in sides)
    scan = resample(visit.scan)
    labels = sides_from_shares(left, right)
    return Visit(scan, scan.with_voxels(labels), visit.proton and resample(visit.proton))


def moved(volume: Volume, linear: np.ndarray, centre: np.ndarray, shift: np.ndarray) -> Volume:
    """The anatomy turned or stretched about a point and shifted, within a grid that stays."""
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([linear, centre - linear @ centre + shift])
    return itk.resample(Volume(volume.voxels, matrix @ volume.affine), volume)


def centre_of(mask: Volume) -> np.ndarray:
    box = bounding_box(mask.voxels)
    return mask.affine[:3] @ [*((part.start + part.stop - 1) / 2 for part in box), 1]


def _with_signal(visit: Visit, voxels: np.ndarray) -> Visit:
    return visit._replace(scan=visit.scan.with_voxels(voxels.astype(np.float32)))


def _noise(visit: Visit, rng: np.random.Generator, snr: float) -> tuple[np.ndarray, np.ndarray]:
    signal = visit.scan.voxels
    deviation = signal[visit.mask.voxels > 0].mean() / snr
    real, imaginary = deviation * rng.standard_normal((2, *signal.shape), np.float32)
    return real, imaginary


def _own_snr(visit: Visit) -> float:
    return noise.snr(visit.scan.voxels, visit.mask.voxels > 0) or np.inf


def _noisy(snr: float, visit: Visit, rng: np.random.Generator) -> Visit | None:
    if (lacking := snr**-2 - _own_snr(visit) ** -2) <= 0:
        return None
    real, imaginary = _noise(visit, rng, lacking**-0.5)
    return _with_signal(visit, np.hypot(visit.scan.voxels + real, imaginary))


def _biased(visit: Visit, rng: np.random.Generator) -> Visit:
    """Four times as bright at one end of the lungs as at the other, in a random direction."""
    points = np.meshgrid(*visit.scan.axes(), indexing="ij", sparse=True)
    along = sum(map(np.multiply, points, rng.standard_normal(3)))
    within = np.asarray(along)[visit.mask.voxels > 0]
    share = np.clip((along - within.min()) / np.ptp(within), 0, 1)
    return _with_signal(visit, visit.scan.voxels * 4**share)


def _blanked(top_share: float, visit: Visit, rng: np.random.Generator) -> Visit:
    """The top of one lung, with the glow around it, gives way to the scan's own level of noise."""
    side, mask = rng.choice([LEFT, RIGHT]), visit.mask
    region = mask.voxels == side
    heights = np.cumsum(region.sum(axis=(0, 1))) / region.sum()
    region &= heights >= 1 - top_share
    sigmas = list(4 / mask.spacing)
    near, rest = (separable.blur(x, sigmas) for x in (region, (mask.voxels > 0) & ~region))
    kept = 1 - np.clip(20 * near, 0, 1) * near / (near + rest + 1e-6)
    background = np.hypot(*_noise(visit, rng, _own_snr(visit)))
    return _with_signal(visit, kept * visit.scan.voxels + (1 - kept) * background)


def _child(visit: Visit, rng: np.random.Generator) -> Visit:
    affine = visit.scan.affine * [0.6, 0.6, 0.6, 1]
    return Visit(Volume(visit.scan.voxels, affine), Volume(visit.mask.voxels, affine))


def _thick(millimetres: float, visit: Visit, rng: np.random.Generator) -> Visit | None:
    """The mask of a 3D scan is drawn anew, as readers draw on thick slices."""
    scan, through = visit.scan, visit.scan.slice_axis
    if millimetres < 1.1 * scan.spacing.max():
        return None
    thick = coarsened(visit, millimetres * np.eye(3)[through])
    if scan.is_stack:
        return thick
    axes = list(map(np.add, thick.scan.axes(), thick.scan.affine[:3, 3]))
    drawn = reader.outline_slices(visit.mask, scan.voxels, axes, through)
    return thick._replace(mask=thick.mask.with_voxels(drawn))


def _tight(visit: Visit, rng: np.random.Generator) -> Visit:
    box = bounding_box(visit.mask.voxels)
    return Visit(visit.scan.crop(box), visit.mask.crop(box))


def _padded(visit: Visit, rng: np.random.Generator) -> Visit:
    margins = np.rint(80 / visit.scan.spacing).astype(int)
    return Visit(visit.scan.pad(margins), visit.mask.pad(margins))


def _tilted(visit: Visit, rng: np.random.Generator) -> Visit:
    """The person lies askew and the header does not say so. A stack turns within its slices."""
    axis = visit.scan.slice_axis if visit.scan.is_stack else rng.integers(3)
    turn = Rotation.from_rotvec(rng.choice([-15, 15]) * np.eye(3)[axis], degrees=True).as_matrix()
    centre = centre_of(visit.mask)
    return _resampled(visit, lambda volume: moved(volume, turn, centre, np.zeros(3)))


CONDITIONS: dict[str, Degrade] = {
    **{f"Noise to SNR {snr}": partial(_noisy, snr) for snr in (10, 5, 3)},
    "Coil bias of 4 to 1": _biased,
    "A lobe blanked": partial(_blanked, 0.4),
    "A whole lung dark": partial(_blanked, 1.0),
    "A child's size": _child,
    "6 mm voxels": lambda visit, rng: coarsened(visit, (6, 6, 6)),
    **{f"{size} mm slices": partial(_thick, size) for size in (10, 15, 20)},
    "Tight field of view": _tight,
    "Padded field of view": _padded,
    "Tilt of 15 degrees": _tilted,
}
