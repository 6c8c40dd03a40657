from itertools import permutations, product

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import xelungseg
from xelungseg.imaging import itk, separable
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, bounding_box, dice
from xelungseg.segmentation.cleanup import pieces_of, without_islands


def test_the_sample_mask_is_close_to_the_truth(sample, sample_result):
    assert dice(sample_result.sides.voxels, sample.true_mask.voxels) > 0.95
    assert sample_result.volume_l == pytest.approx(sample.true_mask.litres, rel=0.05)


def test_left_is_the_patients_left(sample_result):
    image = sample_result.to_image("sides")
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(image)
    assert shapes.GetCentroid(LEFT)[0] > shapes.GetCentroid(RIGHT)[0] + 80  # In ITK, +x is left.


def test_all_48_axis_orders_give_the_same_mask(segmenter, sample):
    scan = sample.xenon.crop([slice(6, 125), slice(20, 110), slice(1, 120)])
    scan = Volume(scan.voxels[:, ::5], scan.affine @ np.diag([1, 5, 1, 1]))
    expected = segmenter(scan).sides
    for order, flips in product(permutations(range(3)), product((False, True), repeat=3)):
        sides = segmenter(scan.reorder(order, flips)).sides
        assert np.array_equal(sides.voxels, expected.reorder(order, flips).voxels)
        assert np.allclose(sides.affine, expected.reorder(order, flips).affine)


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("thickness", [3, 6])
def test_every_thick_slice_is_segmented(segmenter, sample, axis, thickness):
    matrices, steps = [np.eye(128)] * 3, np.ones(4)
    matrices[axis] = np.kron(np.eye(128 // thickness), np.full(thickness, 1 / thickness))
    matrices[axis] = np.pad(matrices[axis], ((0, 0), (0, 128 % thickness)))
    steps[axis] = thickness
    scan, truth = (separable.apply(v.voxels, matrices) for v in (sample.xenon, sample.true_mask))
    mask = segmenter(Volume(scan, np.diag(steps) @ sample.xenon.affine)).sides.voxels
    others = tuple({0, 1, 2} - {axis})
    assert mask.any(axis=others)[(truth > 0.9).sum(axis=others) > 30].all()
    assert dice(mask, truth > 0.35) > 0.92


@pytest.mark.parametrize("degrees", [(10, 0, 0), (0, 30, 0), (25, -20, 30)])
def test_an_oblique_scan_gives_the_same_lungs(segmenter, sample, sample_result, degrees):
    affine, middle = sample.xenon.affine.copy(), sample.xenon.affine[:3] @ [63.5, 63.5, 63.5, 1]
    affine[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix() @ affine[:3, :3]
    affine[:3, 3] = middle - affine[:3, :3] @ np.full(3, 63.5)
    oblique = itk.resample(sample.xenon, Volume(sample.xenon.voxels, affine))
    sides = segmenter(oblique).sides
    for side in (LEFT, RIGHT):
        expected = itk.resample(
            sample.xenon.with_voxels(sample_result.sides.voxels == side), oblique
        )
        assert dice(sides.voxels == side, expected.voxels > 0.5) > 0.96


@pytest.mark.parametrize("scale", [1e-60, 1e-9, 1e12, 1e60])
def test_the_intensity_scale_does_not_matter(segmenter, sample, sample_result, scale):
    sides = segmenter(sample.xenon.with_voxels(sample.xenon.voxels * scale)).sides
    assert dice(sides.voxels, sample_result.sides.voxels) > 0.999


def test_a_wide_chest_with_a_dim_lung_is_not_cut_off_by_the_grid(segmenter, sample, sample_result):
    sides = sample_result.sides.voxels
    gas = separable.blur((sides == RIGHT) + 0.25 * (sides == LEFT), [0.8] * 3)
    found = segmenter(Volume(gas, np.diag([1.25, 1, 1, 1]) @ sample.xenon.affine)).sides.voxels
    assert abs(bounding_box(found)[0].start - bounding_box(sides)[0].start) <= 2


def test_the_api_takes_a_path_or_an_image(sample_file, sample_result):
    image = sitk.ReadImage(sample_file)
    for source in (sample_file, str(sample_file), image):
        mask = xelungseg.segment(source).to_image()
        assert dice(sitk.GetArrayFromImage(mask).T, sample_result.sides.voxels) > 0.9999
        assert np.allclose(mask.GetOrigin(), image.GetOrigin())
        assert np.allclose(mask.GetDirection(), image.GetDirection())


def test_clean_up_drops_islands_and_keeps_lobes():
    probability = np.zeros((60, 40, 60), np.float32)
    probability[2:22, 5:35, 5:45] = probability[30:50, 5:35, 5:45] = 0.9
    probability[30:50, 5:20, 50:56] = 0.9  # A lobe on its own, under 4% of the lungs.
    probability[10:12, 10:12, 48:50] = 0.9  # A speck that possible lung joins to the rest.
    probability[10:12, 10:12, 45:48] = 0.4
    expected = probability.copy()
    probability[54:59, 5:10, 5:10] = 0.99
    assert np.array_equal(without_islands(probability), expected)


@given(st.tuples(*[st.integers(1, 30)] * 3), st.sampled_from([0.1, 0.3, 0.35, 0.6, 1]))
def test_pieces_are_those_that_scipy_finds(shape, share):
    """Near a share of 0.31, random voxels join into long, winding pieces."""
    inside = np.random.default_rng(0).random(shape) < share
    ours, (theirs, count) = pieces_of(inside), ndimage.label(inside)
    assert len(set(ours)) == len(set(zip(ours, theirs[inside], strict=True))) == count
