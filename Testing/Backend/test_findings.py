"""Each finding is raised by its cause, and not by a healthy scan."""

import numpy as np
import pytest

from xelungseg.imaging import noise, separable
from xelungseg.imaging.volume import Volume, dice
from xelungseg.learning.degradation import CONDITIONS
from xelungseg.learning.sources import Visit


@pytest.fixture(scope="module")
def healthy(sample):
    return sample.true_mask.with_voxels(separable.blur(sample.true_mask.voxels, [0.8] * 3))


def noisy(volume, snr=30):
    real, imaginary = np.random.default_rng(0).standard_normal((2, *volume.voxels.shape)) / snr
    return volume.with_voxels(np.hypot(volume.voxels + real, imaginary))


@pytest.fixture
def codes(segmenter):
    return lambda scan: [finding.code for finding in segmenter(scan).findings]


def test_a_healthy_scan_has_none(codes, healthy):
    assert codes(noisy(healthy)) == []


def test_low_snr(codes, healthy, sample):
    assert codes(noisy(healthy, 3.5)) == ["low-snr"]
    inside = sample.true_mask.voxels > 0
    flat = noisy(sample.true_mask, 20).pad([20, 0, 0]).voxels
    assert noise.snr(flat, np.pad(inside, [(20, 20), (0, 0), (0, 0)])) == pytest.approx(
        20, rel=0.03
    )
    assert noise.snr(sample.true_mask.voxels, inside) is None


@pytest.mark.parametrize(("every", "is_thick"), [(5, False), (7, True)])
def test_thick_slices(codes, healthy, every, is_thick):
    stack = Volume(healthy.voxels[:, ::every], healthy.affine @ np.diag([1, every, 1, 1]))
    assert ("thick-slices" in codes(noisy(stack))) == is_thick


def test_a_missing_lung_and_a_wrong_size(codes, healthy):
    assert "unequal-lungs" in codes(noisy(healthy).crop([slice(66, 128), *[slice(0, 128)] * 2]))
    small = Volume(noisy(healthy).voxels, np.diag([0.4, 0.4, 0.4, 1]) @ healthy.affine)
    assert "unusual-volume" in codes(small)


def test_gas_outside_the_mask(codes, healthy):
    wide = healthy.pad([0, 0, 30])
    wide.voxels[50:70, 50:70, 2:24] = 1  # Beyond the network's grid.
    assert "gas-outside" in codes(noisy(wide))


def test_large_defects_rest_on_shape_alone_and_are_uncertain(segmenter, healthy, sample_result):
    assert [finding.code for finding in sample_result.findings] == ["shape-only"]
    doubt = sample_result.uncertainty.voxels
    assert doubt.sum() > 1.2 * segmenter(noisy(healthy)).uncertainty.voxels.sum()
    wrong = (sample_result.sides.voxels > 0) != (healthy.voxels > 0.5)
    assert doubt[wrong].mean() > 3 * doubt[~wrong & (healthy.voxels > 0.5)].mean()


def test_a_few_slices_are_segmented_and_called_cut_off(segmenter, sample):
    part = np.s_[:, 50:65:5]
    scan = Volume(sample.xenon.voxels[part], sample.xenon.affine @ np.diag([1, 5, 1, 1]))
    result = segmenter(scan)
    assert dice(result.sides.voxels, sample.true_mask.voxels[part]) > 0.85
    assert "cut-off" in [finding.code for finding in result.findings]
    assert (result.scan.slice_axis, sorted(result.review_slices)) == (1, [0, 1, 2])


@pytest.mark.parametrize("seed", [1, 3, 6])
def test_uneven_noise_around_gas_is_not_taken_for_a_body(segmenter, sample, seed):
    clean = Visit(sample.xenon, sample.true_mask)
    biased = CONDITIONS["Coil bias of 4 to 1"](clean, np.random.default_rng(seed))
    assert dice(segmenter(biased.scan).sides.voxels, sample.true_mask.voxels) > 0.9
