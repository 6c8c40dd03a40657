"""Between MRML nodes and the package's volumes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import slicer
import slicer.util
import vtk
from vtk.util import numpy_support

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.segments import Segment
from xelungseg.imaging.volume import Volume

Node = Any
"""Any MRML object, or None: VTK's wrappers carry no types."""
SURFACE = "Closed surface"


def own_affine(node: Node) -> np.ndarray:
    """From a volume's voxel indices to RAS, before any parent transform."""
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def to_world(node: Node) -> vtk.vtkGeneralTransform:
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        node.GetParentTransformNode(), None, transform
    )
    return transform


def world_affine(node: Node) -> np.ndarray:
    """From a volume's voxel indices to the world. Under a warp, the nearest affine map."""
    affine, transform = own_affine(node), to_world(node)
    steps = [np.linspace(0, max(n - 1, 1), 3) for n in node.GetImageData().GetDimensions()]
    indices = np.array(list(product(*steps, [1])))
    points = [transform.TransformDoublePoint(point) for point in indices @ affine[:3].T]
    affine[:3] = np.linalg.lstsq(indices, np.array(points), rcond=None)[0].T
    return affine


def volume_of(node: Node) -> Volume:
    """A view of a volume node's voxels, placed in the world."""
    if not node.GetImageData() or not node.GetImageData().GetPointData().GetScalars():
        raise XeLungSegError(f"{node.GetName()} holds no image. Load the scan again.")
    return Volume(slicer.util.arrayFromVolume(node).swapaxes(0, 2), world_affine(node))


def litres(node: Node, inside: np.ndarray) -> float:
    """The size in the world of some voxels of a volume. A warp stretches each one differently."""
    parent = node.GetParentTransformNode()
    if not parent or parent.IsTransformToWorldLinear() or not inside.any():
        return Volume(inside, world_affine(node)).litres
    own, transform = Volume(inside, own_affine(node)), to_world(node)
    indices = np.argwhere(inside)
    chosen = np.random.default_rng(0).choice(indices, 500)
    stretches = []
    for point in chosen @ own.affine[:3, :3].T + own.affine[:3, 3]:
        corners = np.array([transform.TransformDoublePoint(p) for p in point + np.eye(4, 3)])
        stretches.append(abs(np.linalg.det(corners[:3] - corners[3])))
    return own.litres * float(np.mean(stretches))


def add_volume(scene: Node, name: str, volume: Volume) -> Node:
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", scene.GenerateUniqueName(name))
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(volume.affine))
    slicer.util.updateVolumeFromArray(node, np.ascontiguousarray(volume.voxels.T))
    node.CreateDefaultDisplayNodes()
    return node


def remove(node: Node) -> None:
    """Remove a node together with its display nodes."""
    scene = node.GetScene()
    displays = [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())]
    for part in (node, *displays):
        if part and scene.IsNodePresent(part):
            scene.RemoveNode(part)


def shares_lattice(segmentation: Node, volume: Node) -> bool:
    """Whether, with both parent transforms set aside, a segmentation has a volume's grid."""
    converter = slicer.vtkSegmentationConverter
    geometry = segmentation.GetSegmentation().GetConversionParameter(
        converter.GetReferenceImageGeometryParameterName()
    )
    matrix = vtk.vtkMatrix4x4()
    converter.DeserializeImageGeometry(geometry, matrix, [0] * 6)
    return np.allclose(slicer.util.arrayFromVTKMatrix(matrix), own_affine(volume), atol=1e-3)


def read_labels(segmentation: Node, segments: Sequence[Segment], like: Node) -> np.ndarray:
    """The segments' labels on a volume's grid. Whatever lies outside that grid is left out."""
    present = [s for s in segments if segmentation.GetSegmentation().GetSegment(s.id)]
    shape = like.GetImageData().GetDimensions()
    labels = np.zeros(shape, np.uint8, order="F")
    if not present:
        return labels
    segmentation.CreateBinaryLabelmapRepresentation()
    image, values = slicer.vtkOrientedImageData(), vtk.vtkIntArray()
    for segment in present:
        values.InsertNextValue(segment.label)
    slicer.vtkSlicerSegmentationsModuleLogic.GenerateMergedLabelmapInReferenceGeometry(
        segmentation,
        like,
        _ids(present),
        slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY,
        image,
        values,
    )
    if not image.IsEmpty():
        merged = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
        merged = merged.reshape(image.GetDimensions(), order="F")
        low, high = np.array(image.GetExtent()[::2]), np.array(image.GetExtent()[1::2]) + 1
        start, stop = np.clip(low, 0, shape), np.clip(high, 0, shape)
        labels[tuple(map(slice, start, stop))] = merged[tuple(map(slice, start - low, stop - low))]
    return labels


def write_labels(
    segmentation: Node, segments: Sequence[Segment], labels: np.ndarray, like: Node
) -> None:
    """Replace the segments, labelled from 1 upwards, by an array on a volume's grid."""
    segmentation.SetAndObserveTransformNodeID(like.GetTransformNodeID())
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(like)
    content = segmentation.GetSegmentation()
    content.RemoveRepresentation(SURFACE)  # It would be rebuilt for each segment, before any shows.
    for segment in segments:
        if not content.GetSegment(segment.id):
            content.AddEmptySegment(segment.id, segment.name, segment.colour)
    image = slicer.vtkOrientedImageData()
    image.SetDimensions(labels.shape)
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(own_affine(like)))
    voxels = numpy_support.numpy_to_vtk(labels.astype(np.uint8).ravel(order="F"), deep=True)
    image.GetPointData().SetScalars(voxels)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    if not logic.ImportLabelmapToSegmentationNode(image, segmentation, _ids(segments)):
        raise XeLungSegError("Slicer could not store the mask. Its log has the details.")


def _ids(segments: Sequence[Segment]) -> vtk.vtkStringArray:
    ids = vtk.vtkStringArray()
    for segment in segments:
        ids.InsertNextValue(segment.id)
    return ids
