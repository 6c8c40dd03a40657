"""The transform that moves a 1H volume onto its gas scan. The voxels are never touched."""

from __future__ import annotations

import numpy as np
import slicer.util
import vtk

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.volume import Volume
from XeLungSegLib import nodes
from XeLungSegLib.nodes import Node

MARK = "XeLungSeg.Alignment"


def transform_of(proton: Node) -> Node:
    parent = proton and proton.GetParentTransformNode()
    return parent if parent and parent.GetAttribute(MARK) else None


def unaligned(proton: Node) -> Volume:
    """The 1H scan where it would lie in the world without our transform."""
    volume = nodes.volume_of(proton)
    return Volume(volume.voxels, _outer_matrix(proton) @ nodes.own_affine(proton))


def apply(proton: Node, matrix: np.ndarray) -> None:
    """Move the unaligned scan by a matrix in the world, keeping any transform of the user's."""
    outer, transform = _outer_matrix(proton), transform_of(proton)
    if not transform:
        name = f"{proton.GetName()} alignment"
        transform = proton.GetScene().AddNewNodeByClass("vtkMRMLLinearTransformNode", name)
        transform.SetAttribute(MARK, "1")
        transform.SetAndObserveTransformNodeID(proton.GetTransformNodeID())
        proton.SetAndObserveTransformNodeID(transform.GetID())
    local = np.linalg.inv(outer) @ matrix @ outer
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(local))


def undo(proton: Node) -> None:
    if transform := transform_of(proton):
        proton.SetAndObserveTransformNodeID(transform.GetTransformNodeID())
        proton.GetScene().RemoveNode(transform)


def _outer_matrix(proton: Node) -> np.ndarray:
    parent, matrix = (transform_of(proton) or proton).GetParentTransformNode(), vtk.vtkMatrix4x4()
    if parent:
        if not parent.IsTransformToWorldLinear():
            raise XeLungSegError(
                f"{proton.GetName()} is under a warp. Harden or remove it, then align again."
            )
        parent.GetMatrixTransformToWorld(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)
