"""The network's grid. Training and inference both reach it through `prepare`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xelungseg.imaging import separable
from xelungseg.imaging.memory import contiguous
from xelungseg.imaging.volume import Volume, bounding_box

SURVEY_MM = 8.0
MOST_SIDEWAYS_MM = 30.0


@dataclass(frozen=True)
class Grid:
    """Cubic voxels in RAS order, centred on the scan's signal or on its field of view."""

    shape: tuple[int, int, int] = (96, 80, 96)
    spacing_mm: float = 4.0
    centred_on_signal: bool = True


@dataclass(frozen=True)
class Normalisation:
    """Divide by the level that the brightest `bright_litres` exceed, clip, then raise to a power.

    A fixed volume, unlike a percentile, does not depend on how much background the scan holds.
    With `z_score`, the grid's mean and deviation are used in place of all that.
    """

    bright_litres: float = 0.25
    clip: float = 3.0
    power: float = 0.5
    z_score: bool = False

    def apply(self, levels: np.ndarray) -> np.ndarray:
        """For an image in multiples of its bright level."""
        if self.z_score:
            return (levels - levels.mean()) / (levels.std() + np.float32(1e-12))
        return np.clip(levels, 0, self.clip) ** self.power

    def signal(self, image: np.ndarray) -> np.ndarray:
        """Back to something proportional to the scan's signal."""
        return image - image.min() if self.z_score else image ** (1 / self.power)


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the grid lies in a scan in RAS order: both sets of voxel centres, along each axis."""

    scan_axes: list[np.ndarray]
    grid_axes: list[np.ndarray]

    def to_grid(self, voxels: np.ndarray) -> np.ndarray:
        return separable.apply(voxels, list(map(separable.linear, self.scan_axes, self.grid_axes)))

    def to_scan(self, voxels: np.ndarray, box: tuple[slice, ...]) -> np.ndarray:
        """Values at the centres of the scan's voxels within a box."""
        targets = [axis[part] for axis, part in zip(self.scan_axes, box, strict=True)]
        return separable.apply(voxels, list(map(separable.interpolate, self.grid_axes, targets)))

    def scan_box(self, grid_box: tuple[slice, ...]) -> tuple[slice, ...]:
        """The scan's voxels that a box on the grid can reach by interpolation."""
        box = []
        for scan, grid, part in zip(self.scan_axes, self.grid_axes, grid_box, strict=True):
            step = grid[1] - grid[0]
            box.append(slice(*np.searchsorted(scan, (grid[part][0] - step, grid[part][-1] + step))))
        return tuple(box)

    @property
    def centre(self) -> np.ndarray:
        return self.centre_of((slice(None),) * 3)

    def better_centre(self, lungs: np.ndarray) -> np.ndarray | None:
        """Where to move the grid, if these lungs on it lie far to one side or reach its edge.

        With a lung or a large part of one dark, the signal's centre is not the chest's.
        """
        box = bounding_box(lungs)
        centre = self.centre_of(box)
        margin = min(min(s.start, n - s.stop) for s, n in zip(box, lungs.shape, strict=True))
        return centre if margin <= 1 or abs(centre[0] - self.centre[0]) > MOST_SIDEWAYS_MM else None

    def centre_of(self, grid_box: tuple[slice, ...]) -> np.ndarray:
        return np.array([a[part].mean() for a, part in zip(self.grid_axes, grid_box, strict=True)])


def prepare(
    scan: Volume, grid: Grid, normalisation: Normalisation, centre: np.ndarray | None = None
) -> tuple[np.ndarray, Placement]:
    """The network's input for a scan in RAS order, centred as the grid says unless told where."""
    voxels = scan.voxels
    if voxels.dtype == np.float64:  # Its scale may lie outside float32's range.
        voxels = voxels / (np.abs(voxels).max() or 1)
    voxels = contiguous(voxels, np.float32)
    level, signal_centre = _survey(scan.with_voxels(voxels), normalisation.bright_litres)
    if centre is None:
        field_centre = np.array([axis[-1] / 2 for axis in scan.axes()])
        centre = signal_centre if grid.centred_on_signal else field_centre
    grid_axes = [
        separable.centred(count, grid.spacing_mm, position)
        for count, position in zip(grid.shape, centre, strict=True)
    ]
    placement = Placement(scan.axes(), grid_axes)
    return normalisation.apply(placement.to_grid(voxels) / level), placement


def _survey(scan: Volume, bright_litres: float) -> tuple[float, np.ndarray]:
    """The scan's bright level and the centre of its signal, from a coarse copy."""
    axes = scan.axes()
    coarse_axes = [
        separable.centred(int(axis[-1] / SURVEY_MM) + 2, SURVEY_MM, axis[-1] / 2) for axis in axes
    ]
    coarse = separable.apply(scan.voxels, list(map(separable.linear, axes, coarse_axes)))
    rank = min(round(bright_litres * 1e6 / SURVEY_MM**3), coarse.size // 4 + 1)
    level = max(float(np.partition(coarse.ravel(), -rank)[-rank]), float(coarse.max()) / 50, 1e-30)
    weight = np.clip(coarse / level - 0.45, 1e-9, 0.2)
    profiles = weight.sum(axis=(1, 2)), weight.sum(axis=(0, 2)), weight.sum(axis=(0, 1))
    return level, np.array(
        [np.average(axis, weights=p) for axis, p in zip(coarse_axes, profiles, strict=True)]
    )
