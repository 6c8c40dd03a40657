import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from xelungseg.imaging import files, itk, separable
from xelungseg.imaging.memory import contiguous
from xelungseg.imaging.volume import Volume, bounding_box


def triples(values):
    return st.tuples(values, values, values)


orders, flips = st.permutations(range(3)), triples(st.booleans())


@st.composite
def volumes(draw):
    """Numbered voxels on a grid of any spacing, handedness, origin and tilt."""
    shape = draw(triples(st.integers(2, 6)))
    affine = np.eye(4)
    turn = Rotation.from_rotvec(draw(triples(st.floats(-20, 20))), degrees=True).as_matrix()
    affine[:3, :3] = turn * draw(triples(st.floats(0.5, 20)))
    affine[:3, 3] = draw(triples(st.floats(-300, 300)))
    voxels = np.arange(1, np.prod(shape) + 1, dtype=np.uint8).reshape(shape)
    return Volume(voxels, affine).reorder(draw(orders), draw(flips))


def positions(volume):
    """Where in the patient each numbered voxel lies."""
    index = np.argwhere(volume.voxels)[np.argsort(volume.voxels[volume.voxels > 0])]
    return index @ volume.affine[:3, :3].T + volume.affine[:3, 3]


@given(volumes(), orders, flips)
def test_reordering_moves_nothing_and_can_be_undone(volume, order, flipped):
    reordered = volume.reorder(order, flipped)
    assert np.allclose(positions(reordered), positions(volume))
    assert np.array_equal(reordered.in_order_of(volume.affine).voxels, volume.voxels)


@given(volumes(), st.sampled_from([None, np.float32]))
def test_a_contiguous_copy_is_numpys(volume, dtype):
    found, expected = contiguous(volume.voxels, dtype), np.ascontiguousarray(volume.voxels, dtype)
    assert found.flags.c_contiguous
    np.testing.assert_array_equal(found, expected, strict=True)


@given(volumes())
def test_ras_order_runs_right_anterior_superior(volume):
    ordered = volume.in_ras_order()
    assert (np.diag(ordered.affine)[:3] / ordered.spacing > 0.8).all()
    assert np.allclose(positions(ordered), positions(volume))


@given(volumes(), triples(st.integers(0, 3)))
def test_padding_and_cropping_move_nothing(volume, margins):
    padded = volume.pad(margins)
    assert np.allclose(positions(padded), positions(volume))
    assert np.allclose(padded.crop(bounding_box(padded.voxels)).affine, volume.affine)


@pytest.mark.parametrize("suffix", [*files.SUFFIXES, ".NII.GZ", ".NRRD", ".MHA"])
@given(volume=volumes())
def test_every_format_keeps_voxels_and_geometry(tmp_path_factory, suffix, volume):
    path = tmp_path_factory.mktemp("formats") / f"poumon é{suffix}"
    files.write(volume, path)
    stored = files.read(path)
    assert np.array_equal(stored.voxels, volume.voxels)
    assert np.allclose(stored.affine, volume.affine, atol=1e-3)
    assert list(path.parent.iterdir()) == [path]
    files.protect_edits(path)


@given(volumes())
def test_simpleitk_agrees_on_where_each_voxel_is(volume):
    image = itk.to_image(volume)
    for index, (right, anterior, superior) in zip(
        np.argwhere(volume.voxels == 5), positions(volume)[4:], strict=False
    ):
        assert image[index.tolist()] == 5
        point = image.TransformIndexToPhysicalPoint(index.tolist())
        assert np.allclose(point, (-right, -anterior, superior))
    assert np.allclose(itk.to_volume(image).affine, volume.affine)


@given(st.floats(0.5, 20), st.floats(0.5, 20), st.floats(-5, 5))
def test_resampling_keeps_a_level_and_ignores_zero_padding(source_step, target_step, offset):
    source = separable.centred(400, source_step)
    target = separable.centred(5, target_step, offset)
    matrix = separable.linear(source, target)
    assert np.allclose(matrix.sum(axis=1), 1)
    assert np.allclose(matrix @ source, target, atol=0.1 * source_step)
    assert np.allclose(separable.linear(source[198:203], target), matrix[:, 198:203])


def test_litres():
    voxels = np.zeros((20, 20, 20), np.uint8)
    voxels[:10, :10, :10] = 2
    assert Volume(voxels, np.diag([-2.0, 2, 15, 1])).litres == pytest.approx(0.06)
