"""The one reader and the one writer of images."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from xelungseg.errors import XeLungSegError, choose, first_line
from xelungseg.imaging import atomic, geometry, segments
from xelungseg.imaging.scan import Scan, check_size
from xelungseg.imaging.volume import Volume

if TYPE_CHECKING:
    import SimpleITK as sitk

    Source: TypeAlias = str | os.PathLike[str] | sitk.Image | Volume

NIFTI = (".nii.gz", ".nii")
SUFFIXES = (*NIFTI, ".nrrd", ".nhdr", ".mha", ".mhd")
"""The formats that are written as well as read."""
ANALYZE = (".hdr", ".img", ".hdr.gz", ".img.gz")
READ_SUFFIXES = (*SUFFIXES, *ANALYZE, ".mat")
LISTED_SUFFIXES = (*SUFFIXES, ".hdr", ".hdr.gz", ".mat")
"""One for each image, so not those of a pair's second file."""
REVIEWED = "reviewed"


def suffix_of(path: Path) -> str:
    """The suffix of a format that we write, as the name spells it, such as `.nii.gz`."""
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return path.name[-len(suffix) :]
    raise XeLungSegError(
        f"{path} is not named as a NIfTI, NRRD or MetaImage file. Use one of {', '.join(SUFFIXES)}."
    )


def stem_of(path: Path) -> str:
    """The name of a scan's file or folder, without any image suffix."""
    endings = (s for s in (*READ_SUFFIXES, ".dcm") if path.name.lower().endswith(s))
    return path.name[: len(path.name) - len(next(endings, ""))]


def names_a_mask_file(path: Path) -> bool:
    """Whether the name is that of a file that we can write, with or without a profile."""
    return path.name.lower().endswith((*SUFFIXES, ".mat"))


def subject_in(name: str) -> str | None:
    """A leading `sub-<id>`."""
    return match[0] if (match := re.match(r"sub-[^_.]+", name)) else None


def images_in(folder: Path) -> list[Path]:
    """Every image file in a folder tree, in a fixed order, without hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.name.lower().endswith(LISTED_SUFFIXES)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read(
    source: Source,
    name: str = "The image",
    *,
    spacing: Sequence[float] | None = None,
    axes: str | None = None,
    series: str | None = None,
) -> Scan:
    """A 3D volume of finite, real values from a file, a DICOM folder, an image or a volume."""
    if not isinstance(source, Scan):
        source = checked(load(source, name, series), series)
    return geometry.told(source, spacing, axes)


def load(
    source: Source, name: str = "The image", series: str | None = None, is_mask: bool = False
) -> Scan:
    """The voxels and the header just as they are stored."""
    if isinstance(source, str | os.PathLike):
        return _load_file(Path(source), series, is_mask)
    if not isinstance(source, Volume):
        from xelungseg.imaging import itk

        check_size(name, source.GetSize())
        source = itk.to_volume(source)
    check_size(name, source.voxels.shape)
    return source if isinstance(source, Scan) else Scan(source.voxels, source.affine, name)


def checked(scan: Scan, series: str | None = None) -> Scan:
    """One real 3D volume, with its header judged."""
    voxels = _real_3d(scan, series)
    if not (np.isfinite(scan.affine).all() and scan.voxel_litres > 0):
        scan = replace(scan, affine=np.eye(4))
    return geometry.judged(replace(scan, voxels=voxels))


def write(
    volume: Volume,
    path: Path,
    like: Scan | None = None,
    overwrite: bool = False,
    *,
    labels: segments.Labels | None = None,
    reviewed: bool = False,
) -> None:
    """Write atomically, under the header of the scan that the volume is `like`.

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
    fields: dict[str, str] = {}
    if labels is not None:
        volume = segments.labelled(volume, labels)
        if path.name.lower().endswith(".seg.nrrd"):
            fields = segments.seg_nrrd_fields(volume.voxels.shape, labels)
    # Slicer shows a scan that we could place where it truly lies, and so its segmentation too.
    if like and not (fields and like.is_placed):
        volume = like.as_stated(volume.voxels)
    stamp = REVIEWED if reviewed else stamp_of(volume.voxels)
    with atomic.staged(path) as temporary:
        if is_nifti:
            from xelungseg.imaging import nifti

            nifti.write(volume, temporary, stamp, like.header if like else None)
        else:
            from xelungseg.imaging import itk

            itk.write(volume, temporary, stamp, fields)


def may_hold_edits(path: Path) -> bool:
    """Whether the path holds anything but a file of ours, as we wrote it."""
    if not path.exists() or path.stat().st_size == 0:
        return False
    with suppress(XeLungSegError):
        existing = load(path, is_mask=True)
        return existing.stamp != stamp_of(existing.voxels)
    return True


def protect_edits(path: Path) -> None:
    if may_hold_edits(path):
        raise XeLungSegError(
            f"{path} has been edited or comes from elsewhere, and may hold corrections. "
            "Choose another name, or move it away."
        )


def stamp_of(voxels: np.ndarray) -> str:
    return f"xls1-{zlib.crc32(np.ascontiguousarray(voxels.T).data):08x}"


def _load_file(path: Path, series: str | None, is_mask: bool) -> Scan:
    if not path.exists():
        raise XeLungSegError(f"{path} does not exist. Check the path.")
    if path.is_file() and path.stat().st_size == 0:
        raise XeLungSegError(f"{path} is empty. Copy or export it again.")
    name = "" if path.is_dir() else path.name.lower()
    try:
        if name.endswith(NIFTI + ANALYZE):
            from xelungseg.imaging import nifti

            scan = nifti.read(path)
        elif name.endswith(SUFFIXES):
            from xelungseg.imaging import itk

            scan = itk.read(path)
        elif name.endswith(".mat"):
            from xelungseg.imaging import matlab

            scan = matlab.read(path, series, is_mask)
        else:
            from xelungseg.imaging import dicom

            scan = dicom.read(path, series)
    except (XeLungSegError, ImportError, MemoryError):
        raise
    except Exception as error:  # Damage surfaces as errors of zlib, gzip, NumPy, nibabel or ITK.
        raise XeLungSegError(
            f"{path} cannot be read and may be truncated or damaged ({first_line(error)}). "
            "Copy or export it again."
        ) from error
    return replace(scan, name=str(path), path=path)


def _real_3d(scan: Scan, series: str | None) -> np.ndarray:
    voxels = scan.voxels
    size = " x ".join(map(str, voxels.shape))
    if voxels.ndim < 3 or min(voxels.shape[:3]) < 2:
        raise XeLungSegError(f"{scan.name} is a 2D image ({size}). Give all slices in one 3D file.")
    if voxels.dtype.names:
        raise XeLungSegError(f"{scan.name} is a colour picture. Give the grey 3D volume.")
    voxels = voxels.reshape(*voxels.shape[:3], -1, order="F")
    count = voxels.shape[3]
    if count > 1 and "variable" in scan.fields:
        raise XeLungSegError(f"{scan.name} holds several volumes ({size}). Save one 3D array.")
    choices = {str(n + 1): f"volume {n + 1}" for n in range(count)}
    voxels = voxels[..., int(choose(scan.name, "volumes", choices, series)) - 1 if count > 1 else 0]
    if voxels.dtype.kind == "c":
        voxels = np.abs(voxels)
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
    return voxels
