"""What the labels of a mask mean: their names, colours and SNOMED CT codes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.volume import LEFT, RIGHT, Volume

Labels = Literal["binary", "sides"]


@dataclass(frozen=True)
class Segment:
    label: int
    id: str
    name: str
    colour: tuple[float, float, float]
    side_code: str = "^^"

    @property
    def terminology(self) -> str:
        """In Slicer's notation. The code is Lung, because Thoracic cavity includes the heart."""
        return (
            "Segmentation category and type - 3D Slicer General Anatomy list"
            f"~SCT^123037004^Anatomical Structure~SCT^39607008^Lung~{self.side_code}"
            "~Anatomic codes - DICOM master list~^^~^^"
        )


SIDES = (
    Segment(LEFT, "left_lung", "Left lung", (1.0, 0.6, 0.1), "SCT^7771000^Left"),
    Segment(RIGHT, "right_lung", "Right lung", (0.2, 0.75, 1.0), "SCT^24028007^Right"),
)
BOTH = Segment(1, "lungs", "Lungs", (0.3, 0.85, 0.4))


def labelled(sides: Volume, labels: Labels) -> Volume:
    """1 for lung, or with `sides` 1 for the left lung and 2 for the right."""
    if labels not in ("binary", "sides"):
        raise XeLungSegError(f"There are no labels {labels!r}. Use binary or sides.")
    voxels = sides.voxels
    return sides.with_voxels(voxels if labels == "sides" else (voxels > 0).view(np.uint8))


def seg_nrrd_fields(shape: tuple[int, ...], labels: Labels) -> dict[str, str]:
    """The header fields that make an NRRD mask a Slicer segmentation."""
    fields = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for number, segment in enumerate(SIDES if labels == "sides" else [BOTH]):
        own = {
            "ID": segment.id,
            "Name": segment.name,
            "Color": " ".join(map(str, segment.colour)),
            "LabelValue": str(segment.label),
            "Layer": "0",
            "Extent": " ".join(f"0 {n - 1}" for n in shape),
            "Tags": f"TerminologyEntry:{segment.terminology}|",
        }
        fields |= {f"Segment{number}_{key}": value for key, value in own.items()}
    return fields
