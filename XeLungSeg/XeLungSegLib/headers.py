"""Volumes whose headers lie, shown upright and at true size. Their files are never touched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer.util

from xelungseg.imaging import geometry
from xelungseg.imaging.provenance import Provenance
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, has_true_sides
from XeLungSegLib import alignment, nodes
from XeLungSegLib.case import Case
from XeLungSegLib.nodes import Node

FOLLOWER = "XeLungSeg.SameHeader"


def mend(case: Case, volume: Volume, provenance: Provenance) -> None:
    """The node lets go of its file, which Save would otherwise offer to overwrite, reordered."""
    if storage := case.scan.GetStorageNode():
        case.scan.SetAndObserveStorageNodeID(None)
        case.scan.GetScene().RemoveNode(storage)
    case.set_provenance(provenance)
    case.scan.SetAndObserveTransformNodeID(None)
    nodes.set_volume(case.scan, volume)
    if display := case.scan.GetScalarVolumeDisplayNode():
        display.SetAutoWindowLevel(True)


def is_doubted(case: Case) -> bool:
    """Whether the geometry is, or once was, something other than the header's."""
    known = case.provenance
    is_placed = known.knows_spacing and known.knows_axes
    return not (is_placed and np.allclose(known.affine, known.stated, atol=1e-3))


def mend_if_duke(node: Node) -> bool:
    if not node.GetImageData() or node.GetParentTransformNode() or node.GetSpacing()[0] > 0.1:
        return False
    case, volume = Case(node), nodes.own_volume(node)
    scan = geometry.judged(Scan(volume.voxels, volume.affine))
    if scan.origin == "duke-gx":
        mend(case, scan, Provenance.of(replace(scan, path=Path(case.file) if case.file else None)))
    return scan.origin == "duke-gx"


def tell(case: Case, spacing: Sequence[float] | None, axes: str | None) -> None:
    """Give the scan the user's geometry. Each voxel of its masks stays on the same scan voxel."""
    before = case.provenance
    scan = geometry.told(before.scan_of(case.image(), case.scan.GetName()), spacing, axes)
    after = Provenance.of(scan, before.series, before.has_sides or scan.knows_axes)
    corrected = case.sides() if case.mask else None
    automatic = (case.automatic_sides(), case.uncertain()) if case.automatic else None
    mend(case, scan, replace(after, path=before.path))
    if not corrected:
        return
    labels = np.array([0, LEFT, RIGHT], np.uint8)
    if has_true_sides(scan.with_voxels(labels[[0, 2, 1]][corrected.voxels])):
        labels = labels[[0, 2, 1]]
    if automatic:
        sides, uncertain = labels[automatic[0].voxels], automatic[1].voxels
        case.set_result(scan.with_voxels(sides), scan.with_voxels(uncertain), case.record)
    case.set_sides(scan.with_voxels(labels[corrected.voxels]))


def bring_along(case: Case) -> None:
    """A 1H scan under the same false header as the gas scan gets the same correction."""
    proton, provenance = case.proton, case.provenance
    stated, true = np.array(provenance.stated), np.array(provenance.affine)
    if not (proton and proton.GetImageData() and is_doubted(case)):
        return
    as_stated = Volume(case.image().voxels, stated)
    if not nodes.own_volume(proton).in_order_of(stated).shares_grid_with(as_stated):
        return
    child = alignment.transform_of(proton) or proton
    parent = child.GetParentTransformNode()
    if not parent:
        name = f"{proton.GetName()} true geometry"
        parent = proton.GetScene().AddNewNodeByClass("vtkMRMLLinearTransformNode", name)
        parent.SetAttribute(FOLLOWER, "1")
        child.SetAndObserveTransformNodeID(parent.GetID())
    if parent.GetAttribute(FOLLOWER):
        parent.SetMatrixTransformToParent(
            slicer.util.vtkMatrixFromArray(true @ np.linalg.inv(stated))
        )
