"""Voxels together with their place in the patient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

LEFT, RIGHT = 1, 2
"""Label values of the two lungs, in every mask that has sides."""
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
THICK = 1.1


@dataclass(frozen=True, eq=False)
class Volume:
    """An array indexed [i, j, k], and the affine from those indices to RAS millimetres."""

    voxels: np.ndarray
    affine: np.ndarray

    @classmethod
    def from_axes(cls, voxels: np.ndarray, axes: Sequence[np.ndarray]) -> Volume:
        """A volume in RAS order whose voxel centres lie at evenly spaced positions."""
        affine = np.diag([*(axis[1] - axis[0] for axis in axes), 1.0])
        affine[:3, 3] = [axis[0] for axis in axes]
        return cls(voxels, affine)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_litres(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) * 1e-6

    @property
    def litres(self) -> float:
        """The volume of the non-zero voxels."""
        return int(np.count_nonzero(self.voxels)) * self.voxel_litres

    @property
    def tilt_degrees(self) -> float:
        """The largest angle between an array axis and the patient axis nearest to it."""
        return float(
            np.degrees(np.arccos(min(np.abs(_directions(self.affine)).max(axis=0).min(), 1)))
        )

    @property
    def is_stack(self) -> bool:
        """Whether it is made of slices that are thicker than its pixels."""
        return bool(self.spacing.max() > THICK * np.median(self.spacing))

    @property
    def slice_axis(self) -> int:
        """The array axis that a reader steps along: a stack's own, or in a 3D scan the coronal."""
        if self.is_stack:
            return int(self.spacing.argmax())
        return int(np.abs(_directions(self.affine)[1]).argmax())

    def axes(self) -> list[np.ndarray]:
        """Voxel centres along each array axis, in millimetres from the first."""
        return [
            np.arange(n) * step for n, step in zip(self.voxels.shape, self.spacing, strict=True)
        ]

    def with_voxels(self, voxels: np.ndarray) -> Volume:
        return Volume(voxels, self.affine)

    def crop(self, box: Sequence[slice]) -> Volume:
        affine = self.affine.copy()
        affine[:3, 3] += affine[:3, :3] @ [part.start for part in box]
        return Volume(self.voxels[tuple(box)], affine)

    def pad(self, margins: Sequence[int] | np.ndarray) -> Volume:
        """Add zeros at both ends of each axis."""
        affine = self.affine.copy()
        affine[:3, 3] -= affine[:3, :3] @ margins
        return Volume(np.pad(self.voxels, [(margin, margin) for margin in margins]), affine)

    def reorder(self, order: Sequence[int], flips: Sequence[bool]) -> Volume:
        """The same anatomy with new axis n taken from axis order[n], reversed where flips[n]."""
        voxels = self.voxels.transpose(order)
        affine = self.affine[:, [*order, 3]]
        for axis in np.flatnonzero(flips).tolist():
            affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
            affine[:, axis] *= -1
            voxels = np.flip(voxels, axis)
        return Volume(voxels, affine)

    def in_order_of(self, affine: np.ndarray) -> Volume:
        """The same anatomy, its axes swapped and flipped to run most nearly like `affine`'s."""
        cosines = _directions(affine).T @ _directions(self.affine)
        order = max(permutations(range(3)), key=lambda o: (cosines[range(3), o] ** 2).sum())
        return self.reorder(order, list(cosines[range(3), order] < 0))

    def shares_grid_with(self, other: Volume) -> bool:
        """Whether both have the same voxels in the same order, to within a quarter of one."""
        drift = (np.abs(self.affine - other.affine) @ [*other.voxels.shape, 1]).max()
        return self.voxels.shape == other.voxels.shape and drift <= 0.25 * other.spacing.min()

    def in_ras_order(self) -> Volume:
        """The same anatomy with axes that run towards right, anterior and superior."""
        return self.in_order_of(np.eye(4))


def _directions(affine: np.ndarray) -> np.ndarray:
    return affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)


def has_true_sides(sides: Volume) -> bool:
    """Whether there is a LEFT and a RIGHT lung, and the left one lies further to the left."""
    profiles = [(sides.in_ras_order().voxels == side).sum(axis=(1, 2)) for side in (LEFT, RIGHT)]
    if not all(profile.any() for profile in profiles):
        return False
    left, right = (np.average(np.arange(p.size), weights=p) for p in profiles)
    return bool(left < right)


def sides_from_shares(left: np.ndarray, right: np.ndarray, level: float = 0.5) -> np.ndarray:
    """Lung where the two shares together exceed `level`, on the side with the larger one."""
    return (left + right > level) * (np.uint8(LEFT) + (right > left))


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Of the non-zero voxels. Two empty masks agree."""
    total = int(np.count_nonzero(a) + np.count_nonzero(b))
    return 2 * int(np.count_nonzero((a > 0) & (b > 0))) / total if total else 1.0


def bounding_box(voxels: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds every non-zero voxel. There must be one."""
    plane = np.asarray(voxels.any(axis=0))
    profiles = voxels.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)
    return tuple(slice(int(i[0]), int(i[-1]) + 1) for i in map(np.flatnonzero, profiles))
