"""Masks for pipelines that ignore headers, and would take a flipped mask without a word."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import atomic, files, geometry
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import Volume

SUFFIXES = {"duke-gx": files.NIFTI[::-1], "duke-vent": files.NIFTI[::-1], "xipline": (".mat",)}
DUKE_MATRIX = 128
XIPLINE_VARIABLE, XIPLINE_LUNG = "labels", 1


def check(profile: str, scan: Scan, path: Path) -> np.ndarray:
    """For each voxel of the array that the pipeline expects, its flat index in the scan."""
    if profile not in SUFFIXES:
        raise XeLungSegError(f"There is no profile {profile!r}. Use {', '.join(SUFFIXES)}.")
    if not path.name.lower().endswith(SUFFIXES[profile]):
        raise XeLungSegError(
            f"Profile {profile} needs a name that ends in {SUFFIXES[profile][0]}, not {path.name}."
        )
    return {"duke-gx": _duke_gx, "duke-vent": _duke_vent, "xipline": _xipline}[profile](scan)


def write(
    mask: Volume, path: Path, scan: Scan, profile: str, overwrite: bool, reviewed: bool = False
) -> None:
    """Write 0 and 1 in the pipeline's order. The file takes its name once it reads back right."""
    from xelungseg.imaging import masks, matlab, nifti

    lungs = (mask.voxels > 0).astype(np.uint8)
    array = lungs.ravel()[check(profile, scan, path)]
    atomic.protect_inputs([path], [scan.path] if scan.path else [])
    if not overwrite:
        files.protect_edits(path)
    stamp = files.REVIEWED if reviewed else files.stamp_of(array)
    with atomic.staged(path) as temporary:
        if profile == "xipline":
            matlab.write(array, XIPLINE_VARIABLE, temporary, stamp)
        else:
            pixdim = scan.spacing[0] / geometry.DUKE_SCALE if profile == "duke-gx" else 1
            own = scan.header if _is_own(scan) else None
            header = own or nifti.bare_header(array.shape, pixdim)
            nifti.write(Volume(array, np.eye(4)), temporary, stamp, header)
        stored, placed = files.read(temporary), masks.read_mask(temporary, scan)
        if not (np.array_equal(stored.voxels, array) and np.array_equal(placed.voxels, lungs)):
            raise XeLungSegError(f"{path} did not read back as written. Try another disk.")


def from_xipline(stored: Scan, scan: Scan) -> np.ndarray:
    """XIPline's labels in the scan's order. Its labels 2 and 3 are airway and vessel."""
    order = _xipline(scan)
    if order.shape != stored.voxels.shape:
        raise XeLungSegError(
            f"{stored.name} is not the size of {scan.name}. Give that scan's mask."
        )
    voxels = np.zeros(order.size, np.uint8)
    voxels[order] = stored.voxels == XIPLINE_LUNG
    return voxels.reshape(scan.voxels.shape)


def _indices(scan: Scan) -> np.ndarray:
    return np.arange(scan.voxels.size, dtype=np.int32).reshape(scan.voxels.shape)


def _is_own(scan: Scan) -> bool:
    """Whether the scan has a header of the kind that Duke's pipelines write."""
    stated = scan.as_stated(scan.voxels)
    bare = np.allclose(stated.affine, np.diag([*stated.spacing, 1])) and stated.spacing.max() <= 1
    return scan.origin in ("duke-gx", "duke-vent") or bool(bare and scan.header)


def _misfit(scan: Scan, profile: str, need: str) -> XeLungSegError:
    size = " x ".join(map(str, scan.voxels.shape))
    return XeLungSegError(f"Profile {profile} does not fit {scan.name} ({size}). It needs {need}.")


def _duke_gx(scan: Scan) -> np.ndarray:
    if scan.voxels.shape == (DUKE_MATRIX,) * 3:
        if _is_own(scan):
            return _indices(scan)
        true = geometry.affine_of(scan.voxels.shape, [scan.spacing[0]] * 3, geometry.DUKE_AXES)
        turned = scan.with_voxels(_indices(scan)).in_order_of(true)
        low, high = geometry.DUKE_FIELD_MM
        is_alike = np.allclose(turned.affine[:3, :3], true[:3, :3], atol=1e-3)
        if scan.is_placed and is_alike and low <= DUKE_MATRIX * scan.spacing[0] <= high:
            return turned.voxels
    raise _misfit(scan, "duke-gx", "the pipeline's gas_highreso.nii, a cube of 128 voxels")


def _duke_vent(scan: Scan) -> np.ndarray:
    """The pipeline resamples and reorders its DICOM, so only its own output is on its grid."""
    if scan.voxels.shape[:2] == (DUKE_MATRIX,) * 2 and _is_own(scan) and scan.origin != "duke-gx":
        return _indices(scan)
    raise _misfit(scan, "duke-vent", "the pipeline's own GRE_ventraw.nii, 128 x 128 in plane")


def _xipline(scan: Scan) -> np.ndarray:
    """XIPline works on (row, column, slice), and reaches that differently from each format."""
    from xelungseg.imaging.nifti import has_orientation

    indices = _indices(scan)
    if "variable" in scan.fields:
        return indices
    if scan.origin == "dicom":
        return indices[:, :, scan.instances].swapaxes(0, 1)
    if scan.header and not has_orientation(scan.header):  # As XIPline's own exports are.
        return indices.swapaxes(0, 1)
    if scan.header and (stated := scan.as_stated(indices)).tilt_degrees < 0.1:
        return stated.in_ras_order().voxels[::-1, ::-1].swapaxes(0, 1)
    raise _misfit(scan, "xipline", "the DICOM, MATLAB or untilted NIfTI scan that XIPline loads")
