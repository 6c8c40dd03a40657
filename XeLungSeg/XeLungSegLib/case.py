"""A 129Xe volume and all that belongs to it. The scene holds every part, so each is saved."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from xelungseg import __version__
from xelungseg.errors import XeLungSegError
from xelungseg.imaging.files import SUFFIXES
from xelungseg.imaging.segments import SIDES, Segment
from xelungseg.imaging.volume import Volume
from XeLungSegLib import nodes
from XeLungSegLib.nodes import Node

FORMAT_VERSION = 1
RECORD, SOURCE = "XeLungSeg.Record", "XeLungSeg.Source"
SCAN, AUTOMATIC, PROTON = "XeLungSegScan", "XeLungSegAutomatic", "XeLungSegProton"
CHANGES = (
    Segment(1, "added", "Added", (0.2, 1.0, 0.3)),
    Segment(2, "removed", "Removed", (1.0, 0.15, 0.15)),
    Segment(3, "moved", "Moved to the other lung", (1.0, 1.0, 0.2)),
)


def masks_in(scene: Node) -> list[Node]:
    """The segmentations that readers correct, one for each segmented scan."""
    count = scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode")
    every = (scene.GetNthNodeByClass(n, "vtkMRMLSegmentationNode") for n in range(count))
    return [node for node in every if node.GetAttribute(RECORD)]


def describe(segmentation: Node, model: str, algorithm: str) -> None:
    """Give each lung its terminology, and the tags that say in DICOM what made it."""
    for side in SIDES:
        segment = segmentation.GetSegmentation().GetSegment(side.id)
        segment.SetTerminology(side.terminology)
        segment.SetTag("DICOM.SegmentAlgorithmType", algorithm)
        segment.SetTag("DICOM.SegmentAlgorithmName", f"XeLungSeg {__version__} {model}"[:64])


@dataclass(frozen=True)
class Case:
    scan: Node

    @property
    def mask(self) -> Node:
        """The segmentation that the reader sees, corrects and exports."""
        own = (m for m in masks_in(self.scan.GetScene()) if m.GetNodeReference(SCAN) is self.scan)
        return next(own, None)

    @property
    def automatic(self) -> Node:
        """The model's own result, hidden and never edited."""
        return self.mask.GetNodeReference(AUTOMATIC) if self.mask else None

    @property
    def proton(self) -> Node:
        return self.scan.GetNodeReference(PROTON)

    def pair_with(self, proton: Node) -> None:
        self.scan.SetNodeReferenceID(PROTON, proton and proton.GetID())

    @property
    def record(self) -> dict[str, Any]:
        """The model, device and findings of the automatic mask, and the source's voxel order."""
        record = json.loads(self.mask.GetAttribute(RECORD)) if self.mask else {}
        if record.get("format_version", 0) > FORMAT_VERSION:
            raise XeLungSegError(
                f"A newer XeLungSeg segmented {self.scan.GetName()}. Update the extension."
            )
        return record

    @property
    def file(self) -> str | None:
        """The file that Slicer last read the scan from or saved it in, if we can read it too."""
        name = self.scan.GetStorageNode() and self.scan.GetStorageNode().GetFileName()
        return name if name and name.lower().endswith(SUFFIXES) and Path(name).is_file() else None

    @property
    def source(self) -> str | None:
        """The file that the scan first came from. Saving a scene makes a copy, in another order."""
        return self.scan.GetAttribute(SOURCE) or self.file

    def remember_source(self) -> None:
        if self.source:
            self.scan.SetAttribute(SOURCE, self.source)

    @property
    def as_loaded(self) -> bool:
        """Whether the scan is just what its source file says."""
        moved = self.scan.GetParentTransformNode() or self.scan.GetModifiedSinceRead()
        return self.file is not None and self.file == self.source and not moved

    def sides(self) -> Volume:
        """The corrected lungs, on the scan's own grid and without its parent transform."""
        if not self.mask:
            raise XeLungSegError(f"{self.scan.GetName()} has no mask yet. Click Segment first.")
        return Volume(nodes.read_labels(self.mask, SIDES, self.scan), nodes.own_affine(self.scan))

    def automatic_sides(self) -> np.ndarray:
        if not self.automatic:
            raise XeLungSegError("The automatic mask has been deleted. Segment again to get it.")
        return nodes.read_labels(self.automatic, SIDES, self.scan)

    def changes(self) -> np.ndarray:
        """What the reader has done, in the labels of CHANGES."""
        before, after = self.automatic_sides(), self.sides().voxels
        changes = np.zeros_like(before)
        changed = before != after
        changes[changed] = np.where(before[changed] == 0, 1, np.where(after[changed] == 0, 2, 3))
        return changes

    @property
    def is_edited(self) -> bool:
        """Without the automatic mask to compare with, any mask may hold corrections."""
        return bool(self.mask and (not self.automatic or self.changes().any()))

    def set_result(self, sides: np.ndarray, result: dict[str, Any]) -> None:
        """Make a model's result both the automatic and the corrected mask."""
        earlier = self.record
        record = {
            "format_version": FORMAT_VERSION,
            "source_affine": earlier.get("source_affine") or result["source_affine"],
            **{key: result[key] for key in ("model", "device", "findings")},
        }
        mask = self.mask or self._add_segmentation("lungs")
        automatic = mask.GetNodeReference(AUTOMATIC) or self._add_segmentation("automatic")
        automatic.GetDisplayNode().SetVisibility(False)
        for node, algorithm in ((automatic, "AUTOMATIC"), (mask, "SEMIAUTOMATIC")):
            nodes.write_labels(node, SIDES, sides, self.scan)
            describe(node, result["model"], algorithm)
        mask.SetNodeReferenceID(AUTOMATIC, automatic.GetID())
        mask.SetNodeReferenceID(SCAN, self.scan.GetID())
        mask.SetAttribute(RECORD, json.dumps(record))

    def revert(self) -> None:
        nodes.write_labels(self.mask, SIDES, self.automatic_sides(), self.scan)
        describe(self.mask, self.record["model"], "SEMIAUTOMATIC")

    def follow_transform(self) -> None:
        """Keep the masks under the scan's parent transform.

        Once the scan or a mask has had its transform hardened, the masks are in the right place
        already, and are left there.
        """
        parent = self.scan.GetTransformNodeID()
        for node in filter(None, (self.mask, self.automatic)):
            if node.GetTransformNodeID() != parent and nodes.shares_lattice(node, self.scan):
                node.SetAndObserveTransformNodeID(parent)

    def _add_segmentation(self, kind: str) -> Node:
        scene = self.scan.GetScene()
        name = scene.GenerateUniqueName(f"{self.scan.GetName()} {kind}")
        node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetOpacity2DFill(0.0)
        display.SetSliceIntersectionThickness(2)
        # Surface nets are quick enough to follow a brush.
        node.GetSegmentation().SetConversionParameter("Conversion method", "1")
        node.GetSegmentation().SetConversionParameter("SurfaceNets smoothing", "1")
        return node
