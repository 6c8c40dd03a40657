import csv
import json

import numpy as np
import pytest

from xelungseg.imaging import files, noise
from xelungseg.learning import intervals, training
from xelungseg.learning.comparison import ARMS
from xelungseg.learning.degradation import CONDITIONS
from xelungseg.learning.sources import Visit
from xelungseg.segmentation.architecture import Architecture
from xelungseg.segmentation.grid import Grid
from xelungseg.segmentation.model import CARD, Design


def scores(*pairs):
    return [{"subject": subject, "dice": dice} for subject, dice in pairs]


def test_an_interval_counts_each_subject_once():
    found = intervals.mean_dice(scores(("a", 0.7), ("a", 0.9), ("b", 0.9), ("c", 1.0)))
    assert found == pytest.approx((0.9, 4.303 * 0.1 / 3**0.5, 3), abs=1e-4)


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ((), "Too few subjects to judge: 0"),
        ((0.05, 0.05), "Too few subjects to judge: 2"),
        ((0.02, 0.021, 0.022), "is better: Dice +0.021 ± 0.002"),
        ((-0.02, -0.021, -0.022), "is worse"),
        ((0.05, 0.02, -0.01), "No clear difference"),
        ((0, 0, 0), "No clear difference"),
    ],
)
def test_the_verdict(gains, words):
    old = scores(*((n, 0.9 - n / 20) for n in range(len(gains))))
    new = scores(*((n, 0.9 - n / 20 + gain) for n, gain in enumerate(gains)))
    assert words in intervals.verdict(old, new)


def test_the_comparison_trains_every_arm_equally(
    run, refused, monkeypatch, shapes_folder, tmp_path
):
    tiny = Design(Architecture((4, 8), (1, 1), (1,), outputs=1), Grid((32, 32, 32), 12))
    monkeypatch.setitem(training.DESIGNS, "small", tiny)
    command = ("compare", shapes_folder, "-o", tmp_path, "--subjects", 2, "--steps")
    printed = run(*command, 1)
    for arm in ARMS:
        recipe = json.loads((tmp_path / arm / CARD).read_text())["recipe"]
        own = [s for s in recipe["stages"] if s in ("cross-entropy", "dice-focal", "perceptual")]
        assert len(own) == 2 and recipe["steps"] == len(recipe["stages"]) and arm in printed
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert len(rows) == 3 * len(ARMS)
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert run(*command, 1) == printed
    assert "other settings" in refused(*command, 2)


def test_each_degradation_does_what_its_name_says(sample, sample_result):
    clean = Visit(sample.xenon, sample_result.sides)
    made = {name: each(clean, np.random.default_rng(0)) for name, each in CONDITIONS.items()}
    for name, each in made.items():
        size = 0.6**3 if "child" in name else 1
        spread = 0.15 if "slices" in name else 0.04  # Readers draw wider on thick slices.
        assert each.mask.litres == pytest.approx(size * clean.mask.litres, rel=spread), name
        assert each.scan.voxels[each.mask.voxels > 0].mean() > 1.3 * np.median(each.scan.voxels)
    noisy, dark = made["Noise to SNR 5"], made["A whole lung dark"]
    assert noise.snr(noisy.scan.voxels, noisy.mask.voxels > 0) == pytest.approx(5, rel=0.2)
    low, high = sorted(dark.scan.voxels[dark.mask.voxels == side].mean() for side in (1, 2))
    assert low < 0.12 * high
    assert made["20 mm slices"].scan.spacing.tolist() == [3.125, 20, 3.125]


def test_the_stress_table(run, refused, slices, slices_result, tmp_path):
    files.write(slices, tmp_path / "images" / "a.nrrd")
    files.write(slices_result.mask(), tmp_path / "masks" / "a.nrrd")
    assert "No lung shapes" in refused("stress", tmp_path, tmp_path / "missing")
    rows = {
        r["condition"]: r
        for r in json.loads(run("stress", tmp_path, "--json"))["tables"][0]["rows"]
    }
    assert rows["As it is"]["mean_dice"] == 1 and "10 mm slices" not in rows
    assert rows["Padded field of view"]["mean_cost"] < 0.02
    assert rows["A whole lung dark"]["costly"] == rows["A whole lung dark"]["with_finding"] == 1
