"""Headers that cannot be true, and geometry that the user gives in their place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import Volume

FIELD_MM = (100, 1500)
THINNEST_FIELD_MM, THICK_SLICE_MM = 60, 5
DUKE_AXES, DUKE_SCALE, DUKE_FIELD_MM = "ILP", 100, (250, 600)
"""Duke's gas-exchange pipeline writes an identity orientation and a hundredth of the voxel size."""


def affine_of(shape: Sequence[int], spacing: Sequence[float] | np.ndarray, axes: str) -> np.ndarray:
    """A grid centred on zero, whose axes run towards the letters of a code such as LIP."""
    affine = np.diag([0.0, 0, 0, 1])
    for column, (letter, step) in enumerate(zip(axes, spacing, strict=True)):
        row, backwards = divmod("RLAPSI".index(letter), 2)
        affine[row, column] = -step if backwards else step
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape[:3]) - 1) / 2
    return affine


def axes_of(affine: np.ndarray) -> str:
    """The code of the patient's directions that the three array axes run most nearly towards."""
    cells = Volume(np.zeros((2, 3, 4)), affine).in_ras_order()
    letters = {}
    for row, size in enumerate(cells.voxels.shape):
        backwards = cells.affine[:3, row] @ affine[:3, size - 2] < 0
        letters[size] = "RLAPSI"[2 * row + int(backwards)]
    return letters[2] + letters[3] + letters[4]


def duke_affine(volume: Volume) -> np.ndarray | None:
    """The true affine of a file of Duke's gas-exchange pipeline, or None for any other."""
    shape, step = volume.voxels.shape, volume.spacing[0]
    is_cube = len(set(shape)) == 1 and len(shape) == 3
    is_bare = np.allclose(volume.affine, np.diag([step, step, step, 1]), atol=1e-6)
    if is_cube and is_bare and DUKE_FIELD_MM[0] <= DUKE_SCALE * step * shape[0] <= DUKE_FIELD_MM[1]:
        return affine_of(shape, [round(DUKE_SCALE * step, 5)] * 3, DUKE_AXES)
    return None


def fits_a_chest(shape: Sequence[int], spacing: np.ndarray) -> bool:
    field = spacing * shape
    # A few thick slices may cover part of a chest. A few thin ones have lost their true spacing.
    too_thin = ((field < THINNEST_FIELD_MM) & (spacing < THICK_SLICE_MM)).any()
    return bool(not too_thin and FIELD_MM[0] <= field.max() <= FIELD_MM[1])


def judged(scan: Scan) -> Scan:
    """Mend a header that is known to lie, and disbelieve one that is a placeholder."""
    if (true := duke_affine(scan)) is not None:
        return replace(_moved(scan, true), knows_spacing=True, knows_axes=True, origin="duke-gx")
    is_unset = np.allclose(scan.spacing, 1) and np.abs(scan.affine[:3, 3]).max() <= 1
    if is_unset or not fits_a_chest(scan.voxels.shape, scan.spacing):
        return replace(scan, knows_spacing=False, knows_axes=False)
    return scan


def told(scan: Scan, spacing: Sequence[float] | None, axes: str | None) -> Scan:
    """The scan with the voxel size or the orientation that the user gave."""
    if spacing is not None:
        sizes = np.array(spacing, float)
        if (
            sizes.shape != (3,)
            or not (sizes > 0).all()
            or not fits_a_chest(scan.voxels.shape, sizes)
        ):
            raise XeLungSegError(
                f"With voxels of {' x '.join(f'{size:g}' for size in sizes.ravel())} mm, "
                f"{scan.name} ({' x '.join(map(str, scan.voxels.shape))}) is not the size of a "
                "chest. Give three sizes in millimetres, in the order of the file's axes."
            )
        scan = replace(_moved(scan, scan.affine * [*sizes / scan.spacing, 1]), knows_spacing=True)
    if axes is not None:
        if sorted("RLAPSI".find(letter) // 2 for letter in axes.upper()) != [0, 1, 2]:
            raise XeLungSegError(
                f"{axes} is not an orientation. Give the direction that each axis runs towards: "
                "one of R or L, one of A or P and one of S or I, such as LIP."
            )
        scan = replace(
            guessed(scan, scan.spacing, axes.upper()), knows_axes=True, axes_were_told=True
        )
    return scan


def guessed(scan: Scan, spacing: np.ndarray, axes: str) -> Scan:
    """The scan with a geometry to work in. What was unknown stays marked so."""
    return _moved(scan, affine_of(scan.voxels.shape, spacing, axes))


def _moved(scan: Scan, affine: np.ndarray) -> Scan:
    return replace(scan, affine=affine, stated=scan.as_stated(scan.voxels).affine)
