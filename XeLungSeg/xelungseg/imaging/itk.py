"""SimpleITK images, and through them NRRD and MetaImage files."""

from __future__ import annotations

import os
import re
import sys
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from xelungseg.imaging.memory import contiguous
from xelungseg.imaging.scan import Scan, check_size
from xelungseg.imaging.volume import LPS_TO_RAS, Volume

STAMP_KEY = "XeLungSegStamp"
DAMAGE = b"Uncompress failed|data not read completely|Corrupt JPEG|Premature end"
_STANDARD_ERROR = threading.Lock()


def to_volume(image: sitk.Image) -> Volume:
    size = image.GetDimension()
    affine = np.eye(4)
    if size >= 3:
        directions = np.reshape(image.GetDirection(), (size, size))
        affine[:3, :3] = (directions * image.GetSpacing())[:3, :3]
        affine[:3, 3] = image.GetOrigin()[:3]
    voxels = sitk.GetArrayFromImage(image)
    reversed_axes = (*reversed(range(size)), *range(size, voxels.ndim))
    return Volume(voxels.transpose(reversed_axes), LPS_TO_RAS @ affine)


def to_image(volume: Volume) -> sitk.Image:
    affine = LPS_TO_RAS @ volume.affine
    image = sitk.GetImageFromArray(contiguous(volume.voxels.T))
    image.SetSpacing(volume.spacing.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / volume.spacing).ravel().tolist())
    return image


def resample(volume: Volume, onto: Volume) -> Volume:
    """Linear interpolation onto any other grid, with zeros outside."""
    source = to_image(volume.with_voxels(volume.voxels.astype(np.float32)))
    return onto.with_voxels(sitk.GetArrayFromImage(sitk.Resample(source, to_image(onto))).T)


def upright(volume: Volume, step_mm: float) -> Volume:
    """A copy with cubic voxels on the patient's own axes."""
    corners = np.array(list(product(*[(0, n - 1) for n in volume.voxels.shape], [1])))
    positions = corners @ volume.affine[:3].T
    axes = [
        np.arange(low, high + step_mm, step_mm)
        for low, high in zip(positions.min(0), positions.max(0), strict=True)
    ]
    return resample(volume, Volume.from_axes(np.zeros([len(a) for a in axes], np.uint8), axes))


def read(path: Path) -> Scan:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NrrdImageIO" if _is_nrrd(path) else "MetaImageIO")
    with _as_os_error():
        reader.ReadImageInformation()
        check_size(path, (*reader.GetSize(), reader.GetNumberOfComponents()))
        image = reader.Execute()
    _verify_checksum(path)
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    volume = to_volume(image)
    return Scan(
        volume.voxels,
        volume.affine,
        knows_axes=not _is_nrrd(path) or "NRRD_space" in fields,
        stamp=fields.get(STAMP_KEY, ""),
        fields=fields,
    )


def dicom_pixels(path: Path) -> np.ndarray:
    with _as_os_error():
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))


def write(volume: Volume, path: Path, stamp: str, fields: dict[str, str]) -> None:
    """Always as one file, also under .nhdr and .mhd.

    Two files cannot be replaced atomically, and the second could be the scan's own data file.
    """
    image = to_image(volume)
    for key, value in (fields | {STAMP_KEY: stamp}).items():
        image.SetMetaData(key, value)
    attached = path.with_name("image.nrrd" if _is_nrrd(path) else "image.mha")
    with _as_os_error():
        sitk.WriteImage(image, str(attached), useCompression=True, compressionLevel=1)
    attached.replace(path)


def _verify_checksum(path: Path) -> None:
    """ITK stops when it has enough voxels, which in a damaged file is before zlib's checksum."""
    with path.open("rb") as stream:
        header = b""
        for line in stream:
            header += line
            if line.startswith(b"ElementDataFile") or (_is_nrrd(path) and not line.strip()):
                break
        if not re.search(rb"(?im)^(encoding: *gz|CompressedData *= *T)", header):
            return
        named = re.search(rb"(?m)^(?:data ?file:|ElementDataFile *=) *(.*\S)", header)
        if named and named[1].upper() != b"LOCAL":
            packed = (path.parent / os.fsdecode(named[1])).read_bytes()
        else:
            packed = stream.read()
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Either a gzip or a zlib stream.
    for start in range(0, len(packed), 1 << 16):
        unpacker.decompress(packed[start : start + (1 << 16)])
    if not unpacker.eof:
        raise OSError("its voxel data are incomplete")


def _is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr")


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Turn ITK's failures, which MetaImage prints straight to standard error, into one line."""
    sys.stderr.flush()
    with _STANDARD_ERROR, tempfile.TemporaryFile() as printed:
        standard_error = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            yield
            printed.seek(0)
            # A decoder may print one of these and still return an image, full of rubbish.
            if re.search(DAMAGE, printed.read()):
                raise OSError("its voxel data are incomplete")
        except RuntimeError as error:
            printed.seek(0)
            lines = (
                printed.read().decode(errors="replace").splitlines()[:1] or str(error).splitlines()
            )
            last = [line for line in lines if line.strip()][-1]
            raise OSError(re.sub(r"^(\[\w+\] )?\w+: ", "", last.strip())) from error
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
