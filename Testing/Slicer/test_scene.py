"""Scene logic on the real MRML classes of the slicer-core wheel, with no application."""

import json

import numpy as np
import pytest
import slicer
import slicer.util
import vtk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from xelungseg import XeLungSegError
from xelungseg.cli import jobs
from xelungseg.imaging import files, geometry, nifti
from xelungseg.imaging.masks import read_mask
from xelungseg.imaging.provenance import Provenance
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.segments import SIDES
from xelungseg.imaging.volume import Volume
from XeLungSegLib import alignment, headers, nodes
from XeLungSegLib.case import RECORD, Case

RESULT = {"model": "m@1", "device": "cpu", "slice_axis": 2, "review_slices": [3, 1]}
RESULT["findings"] = [{"code": "x", "message": 'Under 5%; "é" & <b>: see'}]
TURN = np.eye(4)
TURN[:3] = np.c_[Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix(), [10, -20, 30]]


def new_scene():
    scene = slicer.vtkMRMLScene()
    slicer.vtkSlicerSegmentationsModuleLogic().SetMRMLScene(scene)  # Registers the converters.
    return scene


@pytest.fixture
def scene():
    return new_scene()


def phantom():
    """Two unequal blocks, with no symmetry."""
    sides = np.zeros((20, 16, 12), np.uint8)
    sides[2:7, 3:9, 1:8], sides[11:18, 2:12, 3:10] = 1, 2
    return Volume(sides, np.array([[3, 0, 0, -30], [0, 4, 0, 7], [0, 0, 10, 50], [0, 0, 0, 1.0]]))


def segmented(scene, sides):
    case = Case(nodes.add_volume(scene, "scan", sides.with_voxels(sides.voxels * np.int16(90))))
    case.set_provenance(Provenance.of(Scan(sides.voxels, sides.affine)))
    case.set_result(sides, sides.with_voxels(sides.voxels == 1), RESULT)
    return case


def transform(scene, matrix):
    node = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
    return node


def paint(case, extent, segment="left_lung"):
    brush = slicer.vtkOrientedImageData()
    brush.SetExtent(extent)
    brush.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(nodes.own_affine(case.scan)))
    brush.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    brush.GetPointData().GetScalars().Fill(1)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    logic.SetBinaryLabelmapToSegment(brush, case.mask, segment, logic.MODE_MERGE_MASK)


@given(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3), st.booleans())
def test_a_mask_comes_back_voxel_for_voxel(order, flips, oblique):
    sides = phantom().reorder(order, flips)
    sides = Volume(sides.voxels, TURN @ sides.affine if oblique else sides.affine)
    scene = new_scene()
    case = segmented(scene, sides)
    assert np.array_equal(case.sides().voxels, sides.voxels)
    assert np.array_equal(case.image().voxels, sides.voxels * np.int16(90))
    assert np.allclose(case.sides().affine, sides.affine)
    assert not case.is_edited


def test_corrections_are_kept_apart_cropped_to_the_grid_and_reverted(scene):
    case = segmented(scene, phantom())
    paint(case, (-5, 0, -3, 1, 10, 20))
    expected = phantom().voxels
    expected[:1, :2, 10:] = 1
    assert np.array_equal(case.sides().voxels, expected)
    assert np.array_equal(case.automatic_sides().voxels, phantom().voxels)
    assert case.is_edited and np.count_nonzero(case.changes().voxels == 1) == 4
    case.set_sides(case.automatic_sides())
    assert np.array_equal(case.sides().voxels, phantom().voxels)


def test_labels_do_not_depend_on_the_order_or_presence_of_segments(scene):
    case = segmented(scene, phantom())
    content = case.mask.GetSegmentation()
    content.AddEmptySegment("trachea")
    paint(case, (8, 9, 0, 5, 0, 5), "trachea")
    content.SetSegmentIndex("right_lung", 0)
    assert np.array_equal(case.sides().voxels, phantom().voxels)
    content.RemoveSegment("left_lung")
    assert np.array_equal(case.sides().voxels, 2 * (phantom().voxels == 2))
    case.set_sides(case.automatic_sides())
    assert np.array_equal(case.sides().voxels, phantom().voxels)


def test_a_new_result_replaces_the_old_even_with_one_lung(scene):
    case = segmented(scene, phantom())
    one = 2 * (phantom().voxels == 1).astype(np.uint8)
    case.set_result(phantom().with_voxels(one), phantom().with_voxels(0 * one), RESULT)
    assert np.array_equal(case.sides().voxels, one) and not case.is_edited
    assert scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 2


def test_without_the_automatic_mask_any_mask_counts_as_corrected(scene):
    case = segmented(scene, phantom())
    scene.RemoveNode(case.automatic)
    assert case.is_edited
    with pytest.raises(XeLungSegError, match="deleted"):
        case.set_sides(case.automatic_sides())


@pytest.mark.parametrize("hardened", ["", "scan", "mask"])
def test_masks_stay_on_a_scan_that_is_moved(scene, hardened):
    case = segmented(scene, phantom())
    parent = transform(scene, TURN @ np.diag([2, 1, 1, 1]))
    case.scan.SetAndObserveTransformNodeID(parent.GetID())
    case.follow_transform()
    assert case.mask.GetParentTransformNode() is parent
    if hardened:
        getattr(case, hardened).HardenTransform()
        case.follow_transform()
    assert np.array_equal(case.sides().voxels, phantom().voxels)
    assert not case.is_edited
    assert nodes.litres(case.scan, case.sides()) == pytest.approx(2 * phantom().litres)


def test_litres_under_a_warp_are_local(scene):
    """A grid transform that stretches by 1.5 only where the left block lies."""
    case = segmented(scene, phantom())
    field = np.zeros((3, 3, 41, 3))
    field[..., 0] = 0.5 * np.minimum(np.arange(-100, 101, 5), 0)
    image = vtk.vtkImageData()
    image.SetDimensions(41, 3, 3)
    image.SetOrigin(-100, -300, -300)
    image.SetSpacing(5, 300, 300)
    image.GetPointData().SetScalars(nodes.numpy_support.numpy_to_vtk(field.reshape(-1, 3), True))
    warp = slicer.vtkOrientedGridTransform()
    warp.SetDisplacementGridData(image)
    parent = scene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    parent.SetAndObserveTransformToParent(warp)
    case.scan.SetAndObserveTransformNodeID(parent.GetID())
    for side, stretch in ((1, 1.5), (2, 1.0)):
        inside = phantom().with_voxels(phantom().voxels == side)
        assert nodes.litres(case.scan, inside) == pytest.approx(stretch * inside.litres)


def test_alignment_keeps_the_users_transform(scene):
    proton = nodes.add_volume(scene, "1H", phantom())
    own = transform(scene, TURN)
    proton.SetAndObserveTransformNodeID(own.GetID())
    for matrix in (np.diag([1.1, 1, 0.9, 1]), TURN):
        alignment.apply(proton, matrix)
        assert np.allclose(nodes.world_affine(proton), matrix @ TURN @ phantom().affine)
        assert np.allclose(alignment.unaligned(proton).affine, TURN @ phantom().affine)
    alignment.undo(proton)
    assert proton.GetParentTransformNode() is own
    assert scene.GetNumberOfNodesByClass("vtkMRMLTransformNode") == 1


def test_a_saved_scene_reopens_whole(scene, tmp_path):
    case = segmented(scene, phantom().reorder((0, 1, 2), (False, False, True)))
    case.pair_with(nodes.add_volume(scene, "1H", phantom()))
    paint(case, (0, 1, 0, 1, 0, 1))
    before = case.sides()
    assert scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    again = new_scene()
    again.SetDataIOManager(slicer.vtkDataIOManager())
    again.GetDataIOManager().SetCacheManager(slicer.vtkCacheManager())
    again.GetDataIOManager().GetCacheManager().SetRemoteCacheDirectory(str(tmp_path / "cache"))
    assert again.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    reopened = Case(again.GetFirstNodeByName("scan"))
    assert np.array_equal(reopened.sides().voxels, before.voxels)
    assert np.count_nonzero(reopened.changes().voxels) == 8
    assert reopened.record == case.record and reopened.record["findings"] == RESULT["findings"]
    assert np.array_equal(reopened.uncertain().voxels, case.uncertain().voxels)
    assert reopened.uncertain().voxels.sum() == 210
    assert reopened.proton.GetName() == "1H"


def test_a_scene_from_a_later_release_is_left_alone(scene):
    case = segmented(scene, phantom())
    case.mask.SetAttribute(RECORD, json.dumps({"format_version": 2}))
    with pytest.raises(XeLungSegError, match="newer"):
        case.set_result(*[phantom().with_voxels(0 * phantom().voxels)] * 2, RESULT)
    assert case.sides().voxels.any()


def load(scene, kind, path):
    node = scene.AddNewNodeByClass(kind)
    node.AddDefaultStorageNode(str(path))
    assert node.GetStorageNode().ReadData(node)
    return node


@pytest.mark.parametrize("source_is_gone", [False, True])
def test_export_restores_the_order_that_slicer_reversed(scene, tmp_path, source_is_gone):
    stored = Volume(phantom().voxels, phantom().affine * [3, 3, 3, 1]).reorder(
        (1, 0, 2), [False] * 3
    )
    files.write(stored, tmp_path / "scan.nii")
    case = Case(load(scene, "vtkMRMLScalarVolumeNode", tmp_path / "scan.nii"))
    loaded = nodes.volume_of(case.scan)
    assert not np.array_equal(loaded.voxels, stored.voxels)
    inspected = jobs.inspect(loaded, "scan", case.file, as_loaded=True)
    assert "scan" not in inspected
    case.set_provenance(Provenance.from_json(inspected["provenance"]))
    case.set_result(loaded, loaded.with_voxels(0 * loaded.voxels), RESULT)
    if source_is_gone:
        (tmp_path / "scan.nii").unlink()
    mask = tmp_path / "mask.nii.gz"
    jobs.export(case.sides(), case.provenance.to_json(), str(mask), "sides", None, [])
    assert np.array_equal(files.read(mask).voxels, stored.voxels)
    assert np.allclose(files.read(mask).affine, stored.affine)
    with pytest.raises(XeLungSegError, match="may hold corrections"):
        files.protect_edits(mask)


def test_slicer_reads_our_seg_nrrd(scene, tmp_path):
    sides = Volume(phantom().voxels, TURN @ phantom().affine).reorder(
        (2, 0, 1), (True, False, False)
    )
    files.write(sides, tmp_path / "lungs.seg.nrrd", labels="sides")
    node = load(scene, "vtkMRMLSegmentationNode", tmp_path / "lungs.seg.nrrd")
    scan = nodes.add_volume(scene, "scan", sides)
    assert np.array_equal(
        nodes.read_labels(node, SIDES, scan).in_order_of(sides.affine).voxels, sides.voxels
    )
    left = node.GetSegmentation().GetSegment("left_lung")
    assert (
        left.GetName() == "Left lung" and "39607008^Lung~SCT^7771000^Left" in left.GetTerminology()
    )


@pytest.mark.parametrize("cropped", [False, True])
def test_we_read_slicers_seg_nrrd(scene, tmp_path, cropped):
    """With paint outside the scan, the segments reordered, and an airway in a layer of its own."""
    sides = Volume(phantom().voxels, phantom().affine * [3, 3, 3, 1])
    case = segmented(scene, sides)
    content = case.mask.GetSegmentation()
    content.AddEmptySegment("a", "Airway")
    paint(case, (5, 12, 3, 5, 3, 5), "a")
    paint(case, (3, 4, 3, 4, -4, 0))
    content.SetSegmentIndex("right_lung", 0)
    case.mask.AddDefaultStorageNode(str(tmp_path / "saved.seg.nrrd"))
    case.mask.GetStorageNode().SetCropToMinimumExtent(cropped)
    assert case.mask.GetStorageNode().WriteData(case.mask)
    mask = read_mask(tmp_path / "saved.seg.nrrd", files.read(sides))
    assert np.array_equal(mask.voxels, case.sides().voxels)


def test_a_duke_file_is_mended_and_never_saved_over(scene, tmp_path):
    array = np.zeros((64, 64, 64))
    array[:5, :9, :20] = 1  # At the top, on the right, in front.
    nifti.write(
        Volume(array, np.eye(4)), tmp_path / "a.nii", "", nifti.bare_header(array.shape, 0.0625)
    )
    case = Case(load(scene, "vtkMRMLScalarVolumeNode", tmp_path / "a.nii"))
    assert headers.mend_if_duke(case.scan)
    assert case.scan.GetStorageNode() is None and case.provenance.path == str(tmp_path / "a.nii")
    shown = nodes.volume_of(case.scan).in_ras_order()
    assert shown.voxels[-9:, -20:, -5:].all() and np.allclose(shown.spacing, 6.25)
    assert np.array_equal(case.image().voxels, array)


@given(st.sampled_from(["RAS", "LAS", "LIP", "SRA", "PIL"]))
def test_new_geometry_keeps_corrections_on_their_voxels(axes):
    scene = new_scene()
    case = segmented(scene, phantom())
    paint(case, (0, 1, 0, 1, 0, 1))
    before = case.sides().voxels
    headers.tell(case, (15, 16, 20), axes)
    assert geometry.axes_of(case.image().affine) == axes
    assert np.array_equal(case.image().voxels, phantom().voxels * np.int16(90))
    assert np.array_equal(case.sides().voxels > 0, before > 0)
    assert np.count_nonzero(case.changes().voxels) == 8
    assert nodes.litres(case.scan, case.sides()) == pytest.approx(708 * 15 * 16 * 20e-6)
    if axes[0] in "RL":
        assert np.array_equal(case.sides().voxels == 1, before == (1 if axes[0] == "R" else 2))
