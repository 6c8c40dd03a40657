"""The one reader and the one writer of images and masks."""

from __future__ import annotations

import os
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import atomic, segments
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, has_true_sides

if TYPE_CHECKING:
    import nibabel
    import SimpleITK as sitk

    Source: TypeAlias = str | os.PathLike[str] | sitk.Image | Volume

NIFTI = (".nii.gz", ".nii")
SUFFIXES = (*NIFTI, ".nrrd", ".nhdr", ".mha", ".mhd")


@dataclass(frozen=True, eq=False)
class Scan(Volume):
    """A volume that remembers where it came from, so that its mask can go back the same way."""

    name: str = "The image"
    path: Path | None = None
    header: nibabel.Nifti1Header | None = None
    stamp: str = ""


def suffix_of(path: Path) -> str:
    """The image suffix as the name spells it, such as `.nii.gz`."""
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return path.name[-len(suffix) :]
    raise XeLungSegError(
        f"{path} is not named as a NIfTI, NRRD or MetaImage file. Use one of {', '.join(SUFFIXES)}."
    )


def stem_of(path: Path) -> str:
    return path.name.removesuffix(suffix_of(path))


def images_in(folder: Path) -> list[Path]:
    """Every image file in a folder tree, in a fixed order, without hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.name.lower().endswith(SUFFIXES)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read(source: Source, name: str = "The image") -> Scan:
    """A 3D volume of finite, real values from a file, a SimpleITK image or a volume."""
    if isinstance(source, Scan):
        return source
    if isinstance(source, str | os.PathLike):
        scan = _read_file(Path(source))
    else:
        if not isinstance(source, Volume):
            from xelungseg.imaging import itk

            source = itk.to_volume(source)
        scan = Scan(source.voxels, source.affine, name)
    if not (np.isfinite(scan.affine).all() and scan.voxel_litres > 0):
        raise XeLungSegError(
            f"{scan.name} has no valid voxel size. Save it again with a true header."
        )
    return replace(scan, voxels=_real_3d(scan))


def read_mask(source: Source, scan: Scan) -> Volume:
    """A mask in its scan's voxel order: 1 left and 2 right if it has sides, else 0 and 1."""
    stored = read(source)
    mask = stored.in_order_of(scan.affine)
    if not mask.shares_grid_with(scan):
        raise XeLungSegError(
            f"{stored.name} is not on the grid of {scan.name}. Export the mask on its scan's grid."
        )
    labels = np.unique(mask.voxels[mask.voxels != 0]).tolist()
    if not labels:
        raise XeLungSegError(
            f"{stored.name} is an empty mask. Draw the lungs in it, or leave it out."
        )
    if labels == [LEFT, RIGHT]:
        if not has_true_sides(mask):
            raise XeLungSegError(
                f"{stored.name} has label 1 to the right of label 2. "
                "Use 1 for the left lung and 2 for the right, or one label for both."
            )
        return scan.with_voxels(mask.voxels.astype(np.uint8))
    if len(labels) > 1:
        raise XeLungSegError(
            f"{stored.name} holds {len(labels)} different labels, so it is not a lung mask. "
            "Give the lungs one label, or 1 for the left and 2 for the right."
        )
    return scan.with_voxels((mask.voxels != 0).astype(np.uint8))


def write(
    volume: Volume,
    path: Path,
    like: Scan | None = None,
    overwrite: bool = False,
    *,
    labels: segments.Labels | None = None,
    reviewed: bool = False,
) -> None:
    """Write atomically. NIfTI made from a NIfTI scan, `like`, goes under that scan's header.

    With `labels`, the volume holds the two lungs and is written as a mask with those labels.

    The file is stamped with a checksum of its voxels. Without `overwrite`, only a file that still
    matches its stamp is replaced, so a mask that someone has corrected is safe. For the same
    reason, a mask that a reader has `reviewed` gets no checksum.
    """
    is_nifti = suffix_of(path).lower() in NIFTI
    if like and like.path:
        atomic.protect_inputs([path], [like.path])
    if not overwrite:
        protect_edits(path)
    fields = {}
    if labels is not None:
        volume = segments.labelled(volume, labels)
        if path.name.lower().endswith(".seg.nrrd"):
            fields = segments.seg_nrrd_fields(volume.voxels.shape, labels)
    stamp = "reviewed" if reviewed else _stamp(volume)
    with atomic.staged(path) as temporary:
        if is_nifti:
            from xelungseg.imaging import nifti

            nifti.write(volume, temporary, stamp, like.header if like else None)
        else:
            from xelungseg.imaging import itk

            itk.write(volume, temporary, stamp, fields)


def protect_edits(path: Path) -> None:
    """Refuse to go on if the path holds anything but a file of ours, as we wrote it."""
    if not path.exists() or path.stat().st_size == 0:
        return
    with suppress(XeLungSegError):
        existing = _read_file(path)
        if existing.stamp == _stamp(existing):
            return
    raise XeLungSegError(
        f"{path} has been edited or comes from elsewhere, and may hold corrections. "
        "Choose another name, or move it away."
    )


def _stamp(volume: Volume) -> str:
    return f"xls1-{zlib.crc32(np.ascontiguousarray(volume.voxels.T).data):08x}"


def _read_file(path: Path) -> Scan:
    if not path.exists():
        raise XeLungSegError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        raise XeLungSegError(f"{path} is a folder. Name the NIfTI, NRRD or MetaImage files in it.")
    if path.stat().st_size == 0:
        raise XeLungSegError(f"{path} is empty. Copy or export it again.")
    is_nifti = suffix_of(path).lower() in NIFTI
    try:
        if is_nifti:
            from xelungseg.imaging import nifti

            volume, stamp, header = nifti.read(path)
        else:
            from xelungseg.imaging import itk

            (volume, stamp), header = itk.read(path), None
    except (XeLungSegError, ImportError):
        raise
    except Exception as error:  # Damage surfaces as errors of zlib, gzip, NumPy, nibabel or ITK.
        raise XeLungSegError(
            f"{path} cannot be read and may be truncated or damaged ({first_line(error)}). "
            "Copy or export it again."
        ) from error
    return Scan(volume.voxels, volume.affine, str(path), path, header, stamp)


def _real_3d(scan: Scan) -> np.ndarray:
    voxels = scan.voxels
    size = " x ".join(map(str, voxels.shape))
    if voxels.ndim < 3 or min(voxels.shape[:3]) < 2:
        raise XeLungSegError(f"{scan.name} is a 2D image ({size}). Give all slices in one 3D file.")
    if voxels.dtype.names or np.prod(voxels.shape[3:]) != 1:
        raise XeLungSegError(
            f"{scan.name} holds several volumes or colours ({size}). Save one grey 3D volume."
        )
    voxels = voxels.reshape(voxels.shape[:3])
    if voxels.dtype.kind == "c":
        voxels = np.abs(voxels)
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
    return voxels
