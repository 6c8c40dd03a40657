"""The bundled model on real scans, to none of which it was fitted."""

import json

import numpy as np
import pytest
from scipy import ndimage

from xelungseg import XeLungSegError
from xelungseg.imaging import files, geometry
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, bounding_box, dice
from xelungseg.learning.cases import find_cases
from xelungseg.segmentation.placement import placed


def test_multislice_accuracy(run, data):
    model, otsu = json.loads(run("evaluate", data / "real" / "multislice", "--json"))["methods"]
    assert len(model["scans"]) == 18
    assert model["summary"]["mean_dice"] >= 0.93
    assert model["summary"]["worst_dice"] >= 0.89
    assert model["summary"]["mean_absolute_vdp_error_points"] <= 3.0
    assert otsu["summary"]["mean_dice"] == pytest.approx(0.822, abs=0.002)


def test_the_healthy_radial_volume(segmenter, data):
    result = segmenter(data / "real" / "radial" / "healthy_xe.nii.gz")
    assert result.volume_l == pytest.approx(3.70, rel=0.07)


def test_severe_disease_gives_two_whole_lungs_and_no_trachea(segmenter, data):
    result = segmenter(data / "real" / "radial" / "severe_xe.nii.gz")
    signal, sides = result.scan.voxels, result.sides.voxels
    assert {finding.code for finding in result.findings} <= {"shape-only"}
    for side in (LEFT, RIGHT):
        pieces = np.bincount(ndimage.label(sides == side)[0].ravel())[1:]
        assert pieces.max() > 0.995 * pieces.sum()
    assert np.mean(signal[sides > 0] < 0.6 * signal[sides > 0].mean()) > 0.15
    # In the top quarter of the lungs, the brightest gas is the trachea's.
    height = bounding_box(sides)[2]
    top = np.s_[:, :, height.stop - (height.stop - height.start) // 4 :]
    trachea = signal[top] > 0.6 * signal[top].max()
    assert trachea.sum() > 100 and np.mean(sides[top][trachea] > 0) < 0.02


@pytest.mark.parametrize("name", ["healthy_xe", "severe_xe"])
def test_cropping_and_padding_hardly_change_the_mask(segmenter, data, name):
    scan = files.read(data / "real" / "radial" / f"{name}.nii.gz")
    mask = segmenter(scan).sides
    box, margins = bounding_box(mask.voxels), (41, 16, 64)
    assert dice(segmenter(scan.crop(box)).sides.voxels, mask.crop(box).voxels) > 0.97
    assert dice(segmenter(scan.pad(margins)).sides.voxels, mask.pad(margins).voxels) > 0.97


def test_proton_scans_get_no_mask(segmenter, data):
    paths = files.images_in(data / "real" / "proton" / "images")
    assert len(paths) == 5
    for path in paths:
        for scan in (path, Volume(files.read(path).voxels, np.eye(4))):
            with pytest.raises(XeLungSegError, match="no ventilated lungs"):
                segmenter(scan)


def test_orientation_from_anatomy_is_right_or_gives_no_sides(data):
    paths = files.images_in(data / "real" / "multislice" / "images")
    paths += files.images_in(data / "real" / "radial")
    right = 0
    for path in paths:
        scan = files.read(path)
        found, has_sides = placed(files.read(Volume(scan.voxels, np.eye(4))))
        is_right = geometry.axes_of(found.affine) == geometry.axes_of(scan.affine)
        assert is_right or not has_sides
        right += is_right
    assert len(paths) == 20 and right >= 19


def test_no_real_gas_scan_is_refused_and_the_worst_slices_come_first(segmenter, data):
    held = share = 0
    for case in find_cases(data / "real" / "multislice"):
        scan, reference = case.read()
        result = segmenter(scan)
        wrong = ((result.sides.voxels > 0) != (reference.voxels > 0)).sum(axis=(0, 1))
        count = round(len(wrong) / 5)
        held += wrong[result.review_slices[:count]].sum()
        share += wrong.sum() * count / len(wrong)
    assert held > 1.4 * share
