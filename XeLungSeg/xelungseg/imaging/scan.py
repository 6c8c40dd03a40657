"""A volume together with what its file did, and did not, say."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.volume import Volume

if TYPE_CHECKING:
    import nibabel

MOST_VOXELS, LONGEST_SIDE = 512**3, 2048


@dataclass(frozen=True, eq=False)
class Scan(Volume):
    """It remembers where it came from, so that its mask can go back the same way.

    `affine` is the best that is known. Where `knows_spacing` or `knows_axes` is false, that part
    of it is a placeholder or a guess, and nothing may be reported from it.
    """

    name: str = "The image"
    path: Path | None = None
    knows_spacing: bool = True
    knows_axes: bool = True
    stated: np.ndarray | None = None
    """The header's own affine, as ITK reads it, where that is not `affine`."""
    axes_were_told: bool = False
    looks_mirrored: bool = False
    origin: str = ""
    """`dicom`, `matlab`, `duke-gx` or `duke-vent`, where the way back depends on it."""
    header: nibabel.Nifti1Header | None = None
    stamp: str = ""
    fields: dict[str, str] = field(default_factory=dict)
    instances: tuple[int, ...] = ()
    """A DICOM stack's slice indices, in the order of their instance numbers."""
    read_proton: Callable[[], Scan] | None = None
    """Reads the 1H scan that came in the same folder or file."""

    @property
    def is_placed(self) -> bool:
        return self.knows_spacing and self.knows_axes

    def as_stated(self, voxels: np.ndarray) -> Volume:
        """Voxels on this grid, under the geometry that other programs see in the scan's file."""
        return Volume(voxels, self.affine if self.stated is None else self.stated)


def unplaced(spacing: Sequence[float] | np.ndarray = (1, 1, 1)) -> np.ndarray:
    """The affine that ITK, and so Slicer, gives an image with no orientation."""
    return np.diag([-spacing[0], -spacing[1], spacing[2], 1.0])


def check_size(name: object, shape: Sequence[int]) -> None:
    """Every reader calls this with its header's size, before it takes memory for the voxels."""
    if math.prod(map(int, shape)) > MOST_VOXELS or max(shape, default=0) > LONGEST_SIDE:
        raise XeLungSegError(
            f"{name} is too large ({' x '.join(map(str, shape))}). The limit is 512 x 512 x 512 "
            f"voxels in all, and {LONGEST_SIDE} along a side. Crop or downsample it."
        )
