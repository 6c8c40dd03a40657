"""The frames in DICOM files, single or enhanced multi-frame, with what places and scales each."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.misc import is_dicom

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging.scan import check_size

PHILIPS = (0x2005, "Philips MR Imaging DD 001")
PHILIPS_INTERCEPT, PHILIPS_SLOPE = 0x0D, 0x0E
GAS_MHZ_PER_TESLA = 41
"""129Xe, 3He and 19F resonate below this, and 1H above."""
NOT_MAGNITUDE = {"P", "R", "I", "PHASE", "REAL", "IMAGINARY", "PHASE MAP"}
PIXEL_TAGS = (
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PixelRepresentation"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelData"),
)
REPEAT_TAGS = (
    "StackID",
    "TemporalPositionIndex",
    "TemporalPositionIdentifier",
    "EchoNumbers",
    "EffectiveEchoTime",
    "AcquisitionNumber",
)


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    index: int
    uids: tuple[str, str]
    """Of the series and of the instance."""
    patient: str
    number: str
    description: str
    nucleus: str
    """`gas`, `1H`, `CT`, or nothing where the file does not say."""
    size: tuple[int, int]
    pixel_mm: tuple[float, ...]
    step_mm: float
    directions: tuple[float, ...]
    position: tuple[float, ...]
    instance: tuple[int, int]
    repeat: tuple[str, ...]
    is_magnitude: bool
    scale: tuple[float, float]


def frames_in(paths: Sequence[Path]) -> list[Frame]:
    """Every grey image frame. Files that are not DICOM, and copies of a frame, are passed over."""
    found = {}
    for path in filter(is_dicom, paths):
        with _reading(path):
            for frame in _frames(path, pydicom.dcmread(path, stop_before_pixels=True)):
                found[frame.uids, frame.position, frame.instance] = frame
    return list(found.values())


def voxels_of(frames: Sequence[Frame]) -> np.ndarray:
    """The frames' true values, indexed [column, row, frame]."""
    check_size(frames[0].path.parent, (*frames[0].size, len(frames)))
    voxels = np.empty((*frames[0].size, len(frames)), np.float32, order="F")
    by_file = sorted(enumerate(frames), key=lambda pair: pair[1].path)
    for path, own in groupby(by_file, key=lambda pair: pair[1].path):
        with _reading(path):
            pixels = _stored_values(pydicom.dcmread(path)).reshape(-1, *frames[0].size[::-1])
        for k, frame in own:
            voxels[:, :, k] = pixels[frame.index].T * frame.scale[0] + frame.scale[1]
    return voxels


def _stored_values(file: pydicom.Dataset) -> np.ndarray:
    if not file.file_meta.TransferSyntaxUID.is_compressed:
        return file.pixel_array
    from xelungseg.imaging import itk

    # ITK has the decoders. It gets the pixels alone, so that it applies no scale of its own.
    bare = pydicom.Dataset({file[tag].tag: file[tag] for tag in PIXEL_TAGS if tag in file})
    bare.PhotometricInterpretation, bare.SOPInstanceUID = "MONOCHROME2", "1.2"
    bare.SOPClassUID = pydicom.uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.file_meta, bare.preamble = pydicom.dataset.FileMetaDataset(), bytes(128)
    bare.file_meta.TransferSyntaxUID = file.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(path := Path(folder, "pixels.dcm"))
        return itk.dicom_pixels(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # De-identified files break many rules.
            yield
    except (XeLungSegError, MemoryError):
        raise
    except Exception as error:  # Damage surfaces as errors of struct, NumPy or a decoder.
        raise XeLungSegError(
            f"{path} cannot be read and may be truncated or damaged ({first_line(error)}). "
            "Export it again."
        ) from error


def _frames(path: Path, file: pydicom.Dataset) -> Iterator[Frame]:
    if "Rows" not in file:
        kind = file.file_meta.get("MediaStorageSOPClassUID")
        if not len(file) or (kind and "MR Image" in kind.name):  # It may have been an end slice.
            raise EOFError("it ends before its image")
        return
    if file.get("SamplesPerPixel", 1) != 1 or file.get("Modality") in ("SEG", "RTDOSE"):
        return
    count = int(file.get("NumberOfFrames") or 1)
    size = (int(file.Columns), int(file.Rows))
    if count > 1:
        check_size(path, (*size, count))
    shared = [*_parts(file.get("SharedFunctionalGroupsSequence")), file]
    per_frame = file.get("PerFrameFunctionalGroupsSequence")
    for index in range(count):
        parts = _parts(per_frame[index : index + 1]) + shared if per_frame else shared
        placed = count == 1 or per_frame  # A plain multi-frame file has one position for all.
        kinds = {_text(parts, "ComplexImageComponent")}
        kinds.update(list(_value(parts, "FrameType") or _value(parts, "ImageType") or [])[2:])
        yield Frame(
            path=path,
            index=index,
            uids=(_text([file], "SeriesInstanceUID"), str(file.get("SOPInstanceUID", path))),
            patient=_text([file], "PatientID"),
            number=_text([file], "SeriesNumber"),
            description=_text([file], "SeriesDescription") or _text([file], "ProtocolName"),
            nucleus=_nucleus(parts),
            size=size,
            pixel_mm=_numbers(parts, "PixelSpacing")[::-1],
            step_mm=abs(float(_value(parts, "SpacingBetweenSlices") or 0)),
            directions=_numbers(parts, "ImageOrientationPatient"),
            position=_numbers(parts, "ImagePositionPatient") if placed else (),
            instance=(int(file.get("InstanceNumber") or 0), index),
            repeat=tuple(_text(parts, tag) for tag in REPEAT_TAGS),
            is_magnitude=not kinds & NOT_MAGNITUDE,
            scale=_scale(parts),
        )


def _parts(groups: Any) -> list[pydicom.Dataset]:
    """The macros in a functional group, each of which is a sequence of one item."""
    elements = [element for group in groups or [] for element in group]
    return [element.value[0] for element in elements if element.VR == "SQ" and element.value]


def _value(parts: list[pydicom.Dataset], keyword: str) -> Any:
    return next((v for part in parts if (v := part.get(keyword)) not in (None, "")), None)


def _text(parts: list[pydicom.Dataset], keyword: str) -> str:
    value = _value(parts, keyword)
    return "" if value is None else str(value).strip()


def _numbers(parts: list[pydicom.Dataset], keyword: str) -> tuple[float, ...]:
    return tuple(map(float, _value(parts, keyword) or ()))


def _nucleus(parts: list[pydicom.Dataset]) -> str:
    if _text(parts, "Modality") == "CT":
        return "CT"
    named = (_text(parts, "ImagedNucleus") or _text(parts, "ResonantNucleus")).upper()
    frequency = _value(parts, "ImagingFrequency") or _value(parts, "TransmitterFrequency")
    tesla = _value(parts, "MagneticFieldStrength")
    ratio = float(np.ravel(frequency)[0]) / float(tesla) if frequency and tesla else 0
    if any(gas in named for gas in ("XE", "HE", "F")) or 1 < ratio < GAS_MHZ_PER_TESLA:
        return "gas"
    return "1H" if named or ratio else ""


def _scale(parts: list[pydicom.Dataset]) -> tuple[float, float]:
    """Philips's private slope gives the signal; its public one gives only what was displayed."""
    for part in parts:
        if PHILIPS[1] in part.private_creators(PHILIPS[0]):
            block = part.private_block(*PHILIPS)
            if PHILIPS_SLOPE in block and (slope := float(block[PHILIPS_SLOPE].value)):
                offset = block[PHILIPS_INTERCEPT].value if PHILIPS_INTERCEPT in block else 0
                return 1 / slope, -float(offset) / slope
    return float(_value(parts, "RescaleSlope") or 1), float(_value(parts, "RescaleIntercept") or 0)
