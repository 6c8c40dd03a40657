"""NIfTI through nibabel, which can put a mask back under its scan's exact header."""

from __future__ import annotations

from pathlib import Path
from typing import cast

import nibabel
import nibabel.imageglobals
import numpy as np
from nibabel.openers import ImageOpener

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.volume import Volume

# Nibabel logs each header field that it mends, which would break our one-line errors.
nibabel.imageglobals.logger.disabled = True

MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 0.001, "unknown": 1.0}


def read(path: Path) -> tuple[Volume, str, nibabel.Nifti1Header]:
    """The volume, its stamp and its header."""
    kind = cast(type[nibabel.Nifti1Image], type(nibabel.load(path)))
    with ImageOpener(str(path)) as stream:  # Only a read to the very end checks gzip's checksum.
        image = kind.from_bytes(stream.read())
    header = image.header
    volume = Volume(np.asarray(image.dataobj), header.get_best_affine())
    if len(image.shape) > 2 and min(image.shape[:3]) > 1:
        _check_geometry(path, header, volume)
    volume.affine[:3] *= MILLIMETRES[header.get_xyzt_units()[0]]
    return volume, header["intent_name"].item().decode("latin-1"), header


def _check_geometry(path: Path, header: nibabel.Nifti1Header, volume: Volume) -> None:
    if not (header["sform_code"] or header["qform_code"]):
        raise XeLungSegError(
            f"{path} does not say which way the patient lies (it has neither sform nor qform). "
            "Convert it again from the scanner's files."
        )
    if not np.allclose(volume.spacing, header.get_zooms()[:3], rtol=0.01):
        raise XeLungSegError(
            f"{path} gives two different voxel sizes (its sform and pixdim disagree). "
            "Save it again with its true voxel size and orientation."
        )
    if header["qform_code"] and nibabel.aff2axcodes(header.get_qform()) != nibabel.aff2axcodes(
        volume.affine
    ):
        raise XeLungSegError(
            f"{path} gives two different orientations (its sform and qform disagree). "
            "Save it again with the true one in both."
        )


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
        voxels = volume.voxels.reshape(source.get_data_shape())
        image = kind(voxels, None, source, dtype=voxels.dtype)
        image.header["cal_min"] = image.header["cal_max"] = 0
        image.header.extensions.clear()
    image.header.set_intent("none", name=stamp)
    image.to_file_map({"image": nibabel.FileHolder(str(path))})
