"""NIfTI and Analyze through nibabel, which can put a mask back under its scan's exact header."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel
import nibabel.imageglobals
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener

from xelungseg.imaging.scan import Scan, check_size, unplaced
from xelungseg.imaging.volume import Volume

# Nibabel logs each header field that it mends, which would break our one-line errors.
nibabel.imageglobals.logger.disabled = True

MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 0.001, "unknown": 1.0}


def read(path: Path) -> Scan:
    image = _load(path)
    check_size(path, image.shape)
    stored = image.dataobj
    layout = (stored.shape, stored.dtype, stored.offset, stored.slope, stored.inter)
    with ImageOpener(stored.file_like) as stream:
        voxels = np.asarray(ArrayProxy(stream, layout, mmap=False))
        while stream.read(1 << 20):  # Only a read to the very end checks gzip's checksum.
            pass
    header = image.header
    zooms = np.abs([*header.get_zooms(), 1, 1][:3])
    if not isinstance(header, nibabel.Nifti1Header):  # Analyze, whose orientation nobody heeded.
        return Scan(voxels, unplaced(zooms), knows_axes=False)
    affine, knows_spacing, knows_axes = _geometry(header, zooms)
    affine[:3] *= MILLIMETRES[header.get_xyzt_units()[0]]
    stamp = header["intent_name"].item().decode("latin-1")
    return Scan(
        voxels,
        affine,
        knows_spacing=knows_spacing,
        knows_axes=knows_axes,
        header=header,
        stamp=stamp,
    )


def _load(path: Path) -> Any:
    """Nibabel would take a MATLAB file of an Analyze scan's name for SPM's matrix, and fail."""
    analyze = nibabel.Spm2AnalyzeImage
    if not analyze.path_maybe_image(path)[0]:
        return nibabel.load(path)
    no_matrix = {"mat": nibabel.FileHolder(fileobj=BytesIO())}
    return analyze.from_file_map({**analyze.filespec_to_file_map(path), **no_matrix})


def has_orientation(header: nibabel.Nifti1Header) -> bool:
    return bool(header["sform_code"] or header["qform_code"])


def _geometry(header: nibabel.Nifti1Header, zooms: np.ndarray) -> tuple[np.ndarray, bool, bool]:
    """The affine, and whether its spacing and its axes stand uncontradicted."""
    if not has_orientation(header):
        return unplaced(zooms), True, False
    affine = header.get_best_affine()
    if np.array_equal(affine, np.eye(4)):  # A placeholder, beside which pixdim may be true.
        return np.diag([*zooms, 1.0]), True, False
    agree = np.allclose(np.linalg.norm(affine[:3, :3], axis=0), zooms, rtol=0.01)
    if not (header["qform_code"] and np.isfinite(affine).all()):
        return affine, agree, True
    return affine, agree, nibabel.aff2axcodes(header.get_qform()) == nibabel.aff2axcodes(affine)


def bare_header(shape: tuple[int, ...], pixdim: float) -> nibabel.Nifti1Header:
    """A header as Duke's pipelines write it: an identity sform, whatever the voxel size."""
    header = nibabel.Nifti1Image(np.broadcast_to(np.uint8(0), shape), np.eye(4)).header
    header["pixdim"][1:4] = pixdim
    return header


def write(volume: Volume, path: Path, stamp: str, source: nibabel.Nifti1Header | None) -> None:
    """Write under the source's header, less what described its intensities, or under a new one."""
    if source is None:
        image = nibabel.Nifti1Image(volume.voxels, volume.affine)
        image.set_qform(volume.affine, "scanner")
        image.set_sform(volume.affine, "scanner")
        image.header.set_xyzt_units("mm")
    else:
        kind = (
            nibabel.Nifti2Image if isinstance(source, nibabel.Nifti2Header) else nibabel.Nifti1Image
        )
        voxels = volume.voxels
        if np.prod(source.get_data_shape()) == voxels.size:
            voxels = voxels.reshape(source.get_data_shape())
        image = kind(voxels, None, source, dtype=voxels.dtype)
        image.header["cal_min"] = image.header["cal_max"] = 0
        image.header.extensions.clear()
    image.header.set_intent("none", name=stamp)
    image.to_file_map({"image": nibabel.FileHolder(str(path))})
