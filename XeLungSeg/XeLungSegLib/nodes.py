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
from xelungseg.imaging.volume import Volume, bounding_box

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
    return Volume(own_volume(node).voxels, world_affine(node))


def litres(node: Node, own: Volume) -> float:
    """The size in the world of a mask in a node's frame. A warp stretches voxels unevenly."""
    parent = node.GetParentTransformNode()
    if not parent:
        return own.litres
    if parent.IsTransformToWorldLinear() or not own.voxels.any():
        return in_world(node, own).litres
    indices, transform = np.argwhere(own.voxels), to_world(node)
    chosen = np.random.default_rng(0).choice(indices, 500)
    stretches = []
    for point in chosen @ own.affine[:3, :3].T + own.affine[:3, 3]:
        corners = np.array([transform.TransformDoublePoint(p) for p in point + np.eye(4, 3)])
        stretches.append(abs(np.linalg.det(corners[:3] - corners[3])))
    return own.litres * float(np.mean(stretches))


def add_volume(scene: Node, name: str, volume: Volume) -> Node:
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", scene.GenerateUniqueName(name))
    set_volume(node, volume)
    node.CreateDefaultDisplayNodes()
    return node


def set_volume(node: Node, volume: Volume) -> None:
    """In a right-handed voxel order, which is the one that Slicer keeps through a saved scene."""
    volume = volume.reorder((0, 1, 2), (False, False, bool(np.linalg.det(volume.affine) < 0)))
    stored = volume.voxels.dtype
    kind = stored.newbyteorder("=") if stored.kind in "iuf" and stored != np.float16 else np.float32
    image = vtk.vtkImageData()
    image.SetDimensions(volume.voxels.shape)
    values = volume.voxels.astype(kind).ravel(order="F")
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(values, deep=True))
    modifying = node.StartModify()
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(volume.affine))
    node.SetAndObserveImageData(image)
    node.EndModify(modifying)


def own_volume(node: Node) -> Volume:
    """A view of a volume node's voxels, before any parent transform."""
    if not node.GetImageData() or not node.GetImageData().GetPointData().GetScalars():
        raise XeLungSegError(f"{node.GetName()} holds no image. Load the scan again.")
    return Volume(slicer.util.arrayFromVolume(node).swapaxes(0, 2), own_affine(node))


def in_world(node: Node, volume: Volume) -> Volume:
    """A volume in a node's own frame, moved by that node's parent transform."""
    moved = world_affine(node) @ np.linalg.inv(own_affine(node))
    return Volume(volume.voxels, moved @ volume.affine)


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


def read_labels(segmentation: Node, segments: Sequence[Segment], like: Node) -> Volume:
    """The segments' labels on a volume's grid. Whatever lies outside that grid is left out."""
    present = [s for s in segments if segmentation.GetSegmentation().GetSegment(s.id)]
    shape = like.GetImageData().GetDimensions()
    labels = np.zeros(shape, np.uint8, order="F")
    if not present:
        return Volume(labels, own_affine(like))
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
    return Volume(labels, own_affine(like))


def write_labels(segmentation: Node, segments: Sequence[Segment], mask: Volume, like: Node) -> None:
    """Replace the segments, labelled from 1 upwards, by a mask on a volume's grid in any order."""
    labels = mask.in_order_of(own_affine(like)).voxels
    segmentation.SetAndObserveTransformNodeID(like.GetTransformNodeID())
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(like)
    content = segmentation.GetSegmentation()
    content.RemoveRepresentation(SURFACE)  # It would be rebuilt for each segment, before any shows.
    for segment in segments:
        if not content.GetSegment(segment.id):
            content.AddEmptySegment(segment.id, segment.name, segment.colour)
    image = slicer.vtkOrientedImageData()
    box = bounding_box(labels) if labels.any() else (slice(0, 1),) * 3
    image.SetExtent([end for part in box for end in (part.start, part.stop - 1)])
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(own_affine(like)))
    voxels = numpy_support.numpy_to_vtk(labels[box].astype(np.uint8).ravel(order="F"), deep=True)
    voxels.SetName("ImageScalars")  # Slicer's DICOM SEG exporter looks it up by this name.
    image.GetPointData().SetScalars(voxels)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    if not logic.ImportLabelmapToSegmentationNode(image, segmentation, _ids(segments)):
        raise XeLungSegError("Slicer could not store the mask. Its log has the details.")


def _ids(segments: Sequence[Segment]) -> vtk.vtkStringArray:
    ids = vtk.vtkStringArray()
    for segment in segments:
        ids.InsertNextValue(segment.id)
    return ids
