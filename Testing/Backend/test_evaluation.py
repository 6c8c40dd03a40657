import json

import numpy as np
import pytest

from xelungseg.imaging import files
from xelungseg.imaging.volume import Volume, dice
from xelungseg.learning.evaluation import summarise
from xelungseg.learning.metrics import score, surface_distance
from xelungseg.ventilation.measures import vdp_percent


def test_vdp_counts_zeros_but_not_values_on_the_threshold():
    assert (
        vdp_percent(Volume(np.uint8([[[0, 6, 12, 12, 20]]]), np.eye(4)), np.ones((1, 1, 5))) == 20
    )


def test_scores_by_hand():
    signal = np.zeros((12, 4, 4))
    signal[:8] = 10  # Of ten reference planes, two are dark. The mask misses one of those.
    reference, mask = (
        np.broadcast_to((np.arange(12) < n)[:, None, None], signal.shape) for n in (10, 9)
    )
    scores = score(Volume(signal, np.eye(4)), mask, reference)
    assert scores["dice"] == pytest.approx(18 / 19)
    assert scores["volume_error_percent"] == pytest.approx(-10)
    assert scores["vdp_error_points"] == pytest.approx(100 / 9 - 20)
    assert scores["defect_recall"] == 0.5


def test_surface_distance_is_in_millimetres():
    a, b = np.zeros((2, 5, 5, 5), bool)
    a[:, :, 1] = b[:, :, 3] = True
    assert surface_distance(a, b, np.array([2, 2, 15])) == 30


def test_an_empty_mask_scores_zero_and_errors_do_not_cancel():
    reference = np.ones((3, 3, 3), bool)
    empty = score(Volume(reference * 1.0, np.eye(4)), ~reference, reference)
    assert (empty["dice"], empty["vdp_error_points"], empty["defect_recall"]) == (0, None, None)
    summary = summarise([empty | {"vdp_error_points": error} for error in (-3, 1, None)])
    assert summary["mean_absolute_vdp_error_points"] == 2


def test_evaluate_scores_the_model_beside_the_baseline(run, tmp_path, sample, sample_result):
    files.write(sample.xenon, tmp_path / "images" / "sub-7_xe.nii.gz")
    mask = sample.true_mask.reorder((2, 1, 0), (True, True, False))
    files.write(mask, tmp_path / "masks" / "sub-7_xe.mha")
    model, baseline = json.loads(run("evaluate", tmp_path, "--json"))["methods"]
    expected = dice(sample_result.sides.voxels, sample.true_mask.voxels)
    assert model["scans"][0]["subject"] == "sub-7"
    assert model["summary"]["mean_dice"] == pytest.approx(expected, abs=1e-4)
    assert baseline["summary"]["mean_defect_recall"] < 0.1 < model["summary"]["mean_defect_recall"]
    assert f"{expected:.3f}" in run("evaluate", tmp_path)
