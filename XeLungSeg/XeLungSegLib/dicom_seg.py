"""DICOM SEG, through Slicer's own exporter."""

from __future__ import annotations

import importlib.util
from pathlib import Path

import slicer

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import atomic
from xelungseg.imaging.segments import SIDES
from xelungseg.imaging.volume import Volume
from XeLungSegLib import headers, nodes
from XeLungSegLib.case import Case, describe


def source_files(case: Case) -> list[str]:
    """The scan's files in Slicer's DICOM database, with "" for each that is not there."""
    database = getattr(slicer, "dicomDatabase", None)
    uids = (case.scan.GetAttribute("DICOM.instanceUIDs") or "").split()
    return [database.fileForInstance(uid) if database and database.isOpen else "" for uid in uids]


def obstacle(case: Case) -> str:
    """Why this case cannot be exported as DICOM SEG, or nothing if it can."""
    files = source_files(case)
    if not files or not all(files):
        return "DICOM SEG needs a scan that was loaded from Slicer's DICOM database."
    if headers.is_doubted(case):
        return "DICOM SEG needs a scan whose DICOM files give its true size and orientation."
    if not importlib.util.find_spec("DICOMSegmentationPlugin"):
        return "In this Slicer, DICOM SEG needs the QuantitativeReporting extension."
    return ""


def export(case: Case, sides: Volume, path: Path) -> None:
    if reason := obstacle(case):
        raise XeLungSegError(reason)
    from DICOMSegmentationPlugin import DICOMSegmentationExporter

    atomic.protect_inputs([path], map(Path, source_files(case)))
    # A copy that holds the two lungs alone, on the scan's grid, where the DICOM files lie.
    copy = case.scan.GetScene().AddNewNodeByClass("vtkMRMLSegmentationNode")
    exporter = DICOMSegmentationExporter(copy)
    try:
        nodes.write_labels(copy, SIDES, sides, case.scan)
        copy.SetAndObserveTransformNodeID(None)
        algorithm = "SEMIAUTOMATIC" if case.is_edited else "AUTOMATIC"
        describe(copy, case.record["model"], algorithm, has_sides=True)
        present = [side.id for side in SIDES if (sides.voxels == side.label).any()]
        with atomic.staged(path) as temporary:
            series = {"SeriesDescription": "XeLungSeg thoracic cavity"}
            exporter.export(str(temporary.parent), temporary.name, series, present)
    except (RuntimeError, ValueError) as error:
        raise XeLungSegError(f"Slicer's DICOM SEG exporter failed: {first_line(error)}.") from error
    finally:
        exporter.cleanup()
        nodes.remove(copy)
