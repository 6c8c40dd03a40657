"""Template-based augmentation (Tustison et al. 2019): one subject's gas in another's anatomy.

Each case is first scaled, axis by axis, so that its lungs have the centre and spread of all the
others' in one common frame. What then remains between it and the mean shape is a smooth warp.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage

from xelungseg.imaging import separable
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, sides_from_shares
from xelungseg.learning.sources import Visit
from xelungseg.ventilation.measures import vdp_percent

SIDE, REACH = 36, 3.2
"""The frame's cells along each axis, and its reach from the centre in standard deviations."""
DEEPEST_CELLS, WARP_CELLS, ITERATIONS = 3, 1.5, 15
SEVERITY_EDGES = (10, 20, 30)
"""In percent VDP. Each of the four classes that has a case gives its gas equally often."""


@dataclass(frozen=True, eq=False)
class _Frame:
    """Where the common frame lies in one case."""

    case_axes: list[np.ndarray]
    axes: list[np.ndarray]

    @classmethod
    def of(cls, mask: Volume) -> _Frame:
        axes = []
        for axis, positions in enumerate(mask.axes()):
            areas = np.count_nonzero(mask.voxels, axis=tuple({0, 1, 2} - {axis}))
            centre = np.average(positions, weights=areas)
            variance = np.average((positions - centre) ** 2, weights=areas)
            spread = np.sqrt(variance + mask.spacing[axis] ** 2 / 12)
            axes.append(separable.centred(SIDE, 2 * REACH * spread / SIDE, centre))
        return cls(mask.axes(), axes)

    @property
    def cell_mm(self) -> np.ndarray:
        return np.array([axis[1] - axis[0] for axis in self.axes])

    def depth(self, mask: Volume) -> sitk.Image:
        """The signed distance to the lungs' surface, in cells."""
        share = separable.apply(
            mask.voxels > 0, list(map(separable.linear, self.case_axes, self.axes))
        )
        inside, outside = (ndimage.distance_transform_edt(x) for x in (share > 0.5, share <= 0.5))
        whole = np.maximum(inside - 1, 0) - np.maximum(outside - 1, 0)
        depth = np.clip(whole + share - 0.5, -DEEPEST_CELLS, DEEPEST_CELLS)
        return sitk.GetImageFromArray(depth.T)


class Template:
    def __init__(self, visits: list[Visit]) -> None:
        self._visits = visits
        self._frames = [_Frame.of(visit.mask) for visit in visits]
        depths = [frame.depth(v.mask) for frame, v in zip(self._frames, visits, strict=True)]
        self.mean = sum(depths[1:], depths[0]) / float(len(depths))
        """The mean lungs, as a signed distance in the common frame."""
        self._warps = [_register(self.mean, depth) for depth in depths]
        classes = np.digitize([vdp_percent(v.scan, v.mask.voxels) for v in visits], SEVERITY_EDGES)
        weights = 1 / np.bincount(classes)[classes]
        self.chances = weights / weights.sum()
        """Of each case to give its gas."""

    def draw(self, rng: np.random.Generator) -> Visit:
        count = len(self._visits)
        return self.carry(int(rng.choice(count, p=self.chances)), int(rng.integers(count)))

    def carry(self, donor: int, recipient: int) -> Visit:
        """The donor's scans and mask in the recipient's anatomy, on the donor's own matrix."""
        visit, frame = self._visits[donor], self._frames[donor]
        through = sitk.CompositeTransform([self._warps[donor][0], self._warps[recipient][1]])
        field = sitk.TransformToDisplacementField(through, sitk.sitkVectorFloat32, (SIDE,) * 3)
        shifts = sitk.GetArrayFromImage(field).T * frame.cell_mm[:, None, None, None]
        if visit.scan.is_stack:  # Blending thick slices would make a scan that no scanner gives.
            shifts[visit.scan.slice_axis] = 0
        sides = [visit.mask.voxels == side for side in (LEFT, RIGHT)]
        images = [volume.voxels for volume in (visit.scan, visit.proton) if volume]
        left, right, *images = _warp([*sides, *images], frame, shifts)
        labels = sides_from_shares(left, right)
        affine = visit.scan.affine * [*self._frames[recipient].cell_mm / frame.cell_mm, 1]
        scan, mask, *proton = (Volume(v, affine) for v in (images[0], labels, *images[1:]))
        return Visit(scan, mask, proton[0] if proton else None)


def _register(mean: sitk.Image, depth: sitk.Image) -> list[sitk.Transform]:
    """The warp from the template's points to a case's, and its inverse."""
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(ITERATIONS)
    demons.SetStandardDeviations(WARP_CELLS)
    field = demons.Execute(mean, depth)
    inverse = sitk.InvertDisplacementField(field, maximumNumberOfIterations=6)
    return [sitk.DisplacementFieldTransform(each) for each in (field, inverse)]


def _warp(channels: list[np.ndarray], frame: _Frame, shifts_mm: np.ndarray) -> np.ndarray:
    to_case = list(map(separable.interpolate, frame.axes, frame.case_axes))
    points = np.empty((*channels[0].shape, 3), np.float32)
    for axis, positions in enumerate(np.meshgrid(*frame.case_axes, indexing="ij", sparse=True)):
        half = np.float32(positions.max() / 2)
        moved = separable.apply(shifts_mm[axis], to_case) + positions.astype(np.float32)
        points[..., 2 - axis] = moved / half - 1
    stacked = torch.from_numpy(np.array(channels, np.float32))
    return torch.nn.functional.grid_sample(
        stacked[None], torch.from_numpy(points)[None], padding_mode="border", align_corners=True
    )[0].numpy()
