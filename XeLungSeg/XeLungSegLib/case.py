"""A 129Xe volume and all that belongs to it. The scene holds every part, so each is saved."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer.util

from xelungseg import __version__
from xelungseg.errors import XeLungSegError
from xelungseg.imaging.files import READ_SUFFIXES
from xelungseg.imaging.provenance import Provenance
from xelungseg.imaging.segments import BOTH, SIDES, Segment
from xelungseg.imaging.volume import Volume, bounding_box
from XeLungSegLib import nodes
from XeLungSegLib.nodes import Node

FORMAT_VERSION = 1
RECORD, PROVENANCE = "XeLungSeg.Record", "XeLungSeg.Provenance"
SCAN, AUTOMATIC, PROTON = "XeLungSegScan", "XeLungSegAutomatic", "XeLungSegProton"
UNCERTAIN = Segment(1, "uncertain", "Uncertain", (0.9, 0.3, 1.0))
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


def describe(segmentation: Node, model: str, algorithm: str, has_sides: bool) -> None:
    """Give each lung its name and terminology, and the tags that say in DICOM what made it."""
    for side in SIDES:
        segment = segmentation.GetSegmentation().GetSegment(side.id)
        segment.SetName(side.name if has_sides else f"Lung {side.label} (side unknown)")
        segment.SetTerminology((side if has_sides else BOTH).terminology)
        segment.SetTag("DICOM.SegmentAlgorithmType", algorithm)
        segment.SetTag("DICOM.SegmentAlgorithmName", f"XeLungSeg {__version__} {model}"[:64])


def changes_between(automatic: Volume, corrected: Volume) -> Volume:
    """What the reader has done, in the labels of CHANGES."""
    before, after = automatic.voxels, corrected.voxels
    changes = np.zeros_like(before)
    if (changed := before != after).any():
        box = bounding_box(changed)
        changes[box] = changed[box] * np.where(before[box] == 0, 1, np.where(after[box] == 0, 2, 3))
    return corrected.with_voxels(changes)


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
        """The automatic mask's model, device, findings and slices to review."""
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
        is_ours = name and name.lower().endswith(READ_SUFFIXES) and Path(name).is_file()
        return name if is_ours and Path(name).is_absolute() else None

    @property
    def is_inspected(self) -> bool:
        return bool(self.scan.GetAttribute(PROVENANCE))

    @property
    def provenance(self) -> Provenance:
        """Until the scan has been inspected, its node is all that there is to know."""
        if self.is_inspected:
            return Provenance.from_json(self.scan.GetAttribute(PROVENANCE))
        own = nodes.own_affine(self.scan).tolist()
        return Provenance(self.file, None, own, own)

    def set_provenance(self, provenance: Provenance) -> None:
        self.scan.SetAttribute(PROVENANCE, provenance.to_json())

    def image(self) -> Volume:
        """The scan. Like every volume here, it is in its file's order, without any transform."""
        return self.provenance.in_file_order(nodes.own_volume(self.scan))

    def sides(self) -> Volume:
        """The corrected lungs."""
        if not self.mask:
            raise XeLungSegError(f"{self.scan.GetName()} has no mask yet. Click Segment first.")
        return self._read(self.mask, SIDES)

    def automatic_sides(self) -> Volume:
        if not self.automatic:
            raise XeLungSegError("The automatic mask has been deleted. Segment again to get it.")
        return self._read(self.automatic, SIDES)

    def uncertain(self) -> Volume:
        return self._read(self.automatic, [UNCERTAIN])

    def changes(self) -> Volume:
        return changes_between(self.automatic_sides(), self.sides())

    @property
    def is_edited(self) -> bool:
        """Without the automatic mask to compare with, any mask may hold corrections."""
        return bool(self.mask and (not self.automatic or self.changes().voxels.any()))

    def set_result(
        self,
        sides: Volume,
        uncertain: Volume,
        result: dict[str, Any],
        corrected: Volume | None = None,
    ) -> None:
        """Make a model's result the automatic mask and, unless one is given, the corrected mask."""
        kept = ("model", "device", "findings", "slice_axis", "review_slices")
        record = self.record | {"format_version": FORMAT_VERSION} | {k: result[k] for k in kept}
        mask = self.mask or self._add_segmentation("lungs")
        automatic = mask.GetNodeReference(AUTOMATIC) or self._add_segmentation("automatic")
        with slicer.util.NodeModify(automatic):
            nodes.write_labels(automatic, SIDES, sides, self.scan)
            nodes.write_labels(automatic, [UNCERTAIN], uncertain, self.scan)
            describe(automatic, result["model"], "AUTOMATIC", self.provenance.has_sides)
        display = automatic.GetDisplayNode()
        display.SetVisibility(False)
        display.SetOpacity2DFill(0.55)
        display.SetVisibility2DOutline(False)
        display.SetVisibility3D(False)
        for side in SIDES:
            display.SetSegmentVisibility(side.id, False)
        mask.SetNodeReferenceID(AUTOMATIC, automatic.GetID())
        mask.SetNodeReferenceID(SCAN, self.scan.GetID())
        mask.SetAttribute(RECORD, json.dumps(record))
        self.set_sides(corrected or sides)

    def set_sides(self, sides: Volume) -> None:
        with slicer.util.NodeModify(self.mask):
            nodes.write_labels(self.mask, SIDES, sides, self.scan)
            describe(self.mask, self.record["model"], "SEMIAUTOMATIC", self.provenance.has_sides)

    def check_unwarped(self) -> None:
        for node in filter(None, (self.scan, self.proton)):
            if (parent := node.GetParentTransformNode()) and not parent.IsTransformToWorldLinear():
                raise XeLungSegError(
                    f"{node.GetName()} is under a warp. Harden or remove it first."
                )

    def remove(self) -> None:
        for node in filter(None, (self.automatic, self.mask, self.proton, self.scan)):
            nodes.remove(node)

    def _read(self, segmentation: Node, segments: Sequence[Segment]) -> Volume:
        return self.provenance.in_file_order(nodes.read_labels(segmentation, segments, self.scan))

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
