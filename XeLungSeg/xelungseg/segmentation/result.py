"""What segmenting a scan returns."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import masks
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.segments import Labels, labelled
from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from xelungseg.segmentation.findings import Finding
from xelungseg.segmentation.predict import Prediction

if TYPE_CHECKING:
    import SimpleITK as sitk


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The lungs of one scan, on its grid and in its voxel order."""

    scan: Scan
    prediction: Prediction
    has_sides: bool
    findings: list[Finding]
    model: str
    device: str

    @property
    def sides(self) -> Volume:
        """The two lungs in the geometry that they were found in, which may be a guess."""
        return self.prediction.sides

    @property
    def volume_l(self) -> float | None:
        return self.sides.litres if self.scan.knows_spacing else None

    @cached_property
    def uncertainty(self) -> Volume:
        """From 0 where the network is sure to 1 where it is undecided."""
        return self._on_scan(self.prediction.doubt().voxels)

    @property
    def uncertain(self) -> Volume:
        """1 where the cavity's probability lies between 0.2 and 0.8."""
        return self._on_scan((self.uncertainty.voxels > 0.4).view(np.uint8))

    @property
    def review_slices(self) -> list[int]:
        """Indices along the scan's `slice_axis`, the slice with the most doubt first."""
        others = tuple({0, 1, 2} - {self.scan.slice_axis})
        doubt = self.uncertainty.voxels.sum(axis=others)
        return [int(n) for n in np.argsort(-doubt, kind="stable") if doubt[n] >= 1]

    def mask(self, labels: Labels = "binary") -> Volume:
        """1 for lung, or with `sides` 1 for the left lung and 2 for the right."""
        self._check(labels)
        return self._on_scan(labelled(self.sides, labels).voxels)

    def to_image(self, labels: Labels = "binary") -> sitk.Image:
        from xelungseg.imaging import itk

        return itk.to_image(self.scan.as_stated(self.mask(labels).voxels))

    def save(
        self,
        path: str | os.PathLike[str],
        labels: Labels = "binary",
        overwrite: bool = False,
        profile: str | None = None,
    ) -> None:
        self._check(labels)
        masks.write_mask(self.sides, Path(path), self.scan, labels, profile, overwrite)

    def summary(self) -> dict[str, Any]:
        def litres(voxels: np.ndarray, is_known: bool) -> float | None:
            is_known &= self.scan.knows_spacing
            return round(self.sides.with_voxels(voxels).litres, 4) if is_known else None

        return {
            "volume_l": litres(self.sides.voxels, True),
            "left_l": litres(self.sides.voxels == LEFT, self.has_sides),
            "right_l": litres(self.sides.voxels == RIGHT, self.has_sides),
            "findings": [vars(finding) for finding in self.findings],
            "slice_axis": self.scan.slice_axis,
            "review_slices": self.review_slices,
            "model": self.model,
            "device": self.device,
        }

    def _on_scan(self, voxels: np.ndarray) -> Volume:
        """A guessed geometry is never handed out."""
        return self.scan.with_voxels(voxels) if self.scan.is_placed else self.scan.as_stated(voxels)

    def _check(self, labels: Labels) -> None:
        if labels == "sides" and not self.has_sides:
            raise XeLungSegError(
                f"Neither the header nor the anatomy of {self.scan.name} tells left from right. "
                "Give its orientation with --axes, or use binary labels."
            )
