"""One person's chest, made from a lung shape: size, posture, inflation, airways and vessels."""

from __future__ import annotations

from dataclasses import dataclass
from math import comb

import numpy as np
from scipy.spatial.transform import Rotation

from xelungseg.imaging import separable
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, bounding_box
from xelungseg.simulation import branches
from xelungseg.simulation.shapes import LEFT_LOWER, SIDE_OF_LOBE

ADULT_STEP_MM = 3.0
MARGINS = ((4, 4), (4, 4), (4, 24))
"""Voxels kept around the lungs on each axis. The trachea needs those above."""
AIRWAY = 3


@dataclass(frozen=True, eq=False)
class Chest:
    """Maps on one grid in RAS order. Positions are an adult's millimetres; `size` scales them."""

    lobes: np.ndarray
    airways: np.ndarray
    central_airways: np.ndarray
    vessels: np.ndarray
    hila: dict[int, np.ndarray]
    size: float
    resected: bool

    @property
    def axes(self) -> list[np.ndarray]:
        return [np.arange(n) * ADULT_STEP_MM for n in self.lobes.shape]

    def volume(self, voxels: np.ndarray) -> Volume:
        """A map of this chest at its true size."""
        return Volume.from_axes(voxels, [axis * self.size for axis in self.axes])

    def labels(self) -> np.ndarray:
        """Left and right lung, and as AIRWAY the trachea and main bronchi."""
        return SIDE_OF_LOBE.take(self.lobes) + np.uint8(AIRWAY) * self.central_airways


def make_chest(shape: Volume, rng: np.random.Generator, typical: bool = False) -> Chest:
    """A child or an adult, perhaps hyperinflated or short of a lung, unless a `typical` adult."""
    child = not typical and rng.random() < 0.14
    size = rng.uniform(0.5, 0.88) if child else rng.uniform(0.92, 1.05)
    inflation = rng.uniform(0.2, 1) if not typical and rng.random() < 0.4 else 0.0
    lobes = _warp(shape, rng, inflation)
    if rng.random() < 0.65:
        _slim_mediastinum(lobes, rng)
    hila, carina = branches.landmarks(SIDE_OF_LOBE.take(lobes), ADULT_STEP_MM, rng)
    resected = not typical and rng.random() < 0.012
    if resected:
        lobes[(lobes <= LEFT_LOWER) == (rng.random() < 0.5)] = 0
    airways, central = branches.airways(lobes, ADULT_STEP_MM, carina, hila, rng)
    lobes[central] = 0
    vessels = branches.vessels(SIDE_OF_LOBE.take(lobes), ADULT_STEP_MM, hila, rng)
    return Chest(lobes, airways, central, vessels, hila, size, resected)


def _slim_mediastinum(lobes: np.ndarray, rng: np.random.Generator) -> None:
    """CT patients are mostly old. A younger heart and aorta leave more room, mainly on the left."""
    layers = rng.integers(1, 5)
    for layer in range(layers):
        top = int((lobes.shape[2] - MARGINS[2][1]) * (0.8 - 0.1 * layer))
        _grow_inwards(lobes[:, :, :top], LEFT)
        if layer % 2:
            _grow_inwards(lobes[::-1, :, :top], RIGHT)


def _grow_inwards(lobes: np.ndarray, side: int) -> None:
    """Add a voxel to one lung along the first axis, unless it would touch the other."""
    behind, here, ahead = lobes[:-2], lobes[1:-1], lobes[2:]
    own = (behind > 0) & ((behind <= LEFT_LOWER) == (side == LEFT))
    here += behind * (own & (here == 0) & (ahead == 0))


def _warp(shape: Volume, rng: np.random.Generator, inflation: float) -> np.ndarray:
    """Stretch, tilt and bend the shape onto the simulation grid."""
    extent = np.array(shape.voxels.shape) * shape.spacing
    stretch = np.exp(rng.normal(0, 0.05, 3)) * (1 + inflation * np.array([0.0, 0.08, 0.16]))
    stretch = np.minimum(stretch, np.array([340, 270, 335]) / extent)
    tilt = rng.normal(0, 8 if rng.random() < 0.2 else 3, 3)
    turn = Rotation.from_rotvec(tilt, degrees=True).as_matrix()
    half = (np.abs(turn.T) @ (extent * stretch)) / 2 + 8

    # Control points of a Bezier lattice say where in the shape each part of the grid comes from.
    degree = 5
    lattice = np.stack(np.meshgrid(*[np.linspace(-1, 1, degree + 1)] * 3, indexing="ij"), axis=-1)
    control = (lattice * half) @ turn.T / stretch + rng.normal(0, rng.uniform(4, 18), lattice.shape)
    x, y, z = np.moveaxis(lattice, -1, 0)
    dome = np.exp(-((x / 0.65) ** 4) - (y / 0.6) ** 2 - ((z + 0.5) / 0.45) ** 2)
    control[..., 2] += 45 * inflation * dome  # Hyperinflation pushes the diaphragm flat.
    control[..., 1] -= (
        rng.uniform(-4, 24) * ((z + 1) / 2) ** 2
    )  # A pillow bends the apices forward.

    bases = []
    for width in 2 * half:
        t = np.linspace(0, 1, round(width / ADULT_STEP_MM))[:, None]
        n = np.arange(degree + 1)
        bases.append([comb(degree, i) for i in n] * t**n * (1 - t) ** (degree - n))
    flat = np.zeros([len(basis) for basis in bases], np.int32)
    for axis, count in enumerate(shape.voxels.shape):
        index = separable.apply(control[..., axis] / shape.spacing[axis] + count / 2, bases)
        flat *= count
        flat += np.clip(index, 0, count - 1, out=index).astype(np.int32)
    lobes = shape.voxels.take(flat)
    return np.pad(lobes[bounding_box(lobes)], MARGINS)
