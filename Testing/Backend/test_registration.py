import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from xelungseg import XeLungSegError
from xelungseg.imaging import files
from xelungseg.imaging.registration import align
from xelungseg.imaging.volume import Volume


def mean_error_mm(proton, cavity, kind):
    """After moving the 1H scan by a known matrix, over the cavity's voxels."""
    stretch = [1.07, 0.95, 1.04] if kind == "affine" else 1
    moved = np.eye(4)
    moved[:3] = np.c_[Rotation.from_rotvec([4, -3, 5], True).as_matrix() * stretch, [90, -40, 250]]
    found = align(Volume(proton.voxels, moved @ proton.affine), cavity, kind)
    points = np.insert(np.argwhere(cavity.voxels), 3, 1, axis=1) @ cavity.affine.T
    return np.linalg.norm(points @ (found @ moved).T - points, axis=1).mean()


@pytest.mark.parametrize("kind", ["rigid", "affine"])
def test_a_known_motion_is_undone_between_different_grids(sample, kind):
    proton = sample.proton.reorder((2, 0, 1), (True, False, False))
    mask = sample.true_mask
    slices = Volume(mask.voxels[:, ::4], mask.affine @ np.diag([1, 4, 1, 1]))
    assert mean_error_mm(proton, slices, kind) < 3


@pytest.mark.parametrize("kind", ["rigid", "affine"])
def test_real_proton_scans(data, kind):
    images = files.images_in(data / "real" / "proton" / "images")
    assert images
    for path in images:
        mask = files.read(path.parents[1] / "masks" / path.name)
        assert mean_error_mm(files.read(path), mask, kind) < 3


def test_what_is_not_a_proton_scan_is_not_moved(sample):
    noise = np.random.default_rng(0).rayleigh(size=(128, 128, 128))
    for voxels in (sample.xenon.voxels, noise, 0 * noise):
        with pytest.raises(XeLungSegError, match="The 1H scan"):
            align(sample.xenon.with_voxels(voxels), sample.true_mask)
