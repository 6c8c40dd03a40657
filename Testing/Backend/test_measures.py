"""Each measure against a value worked out by hand, or by plain loops."""

import json
import statistics
from dataclasses import replace

import numpy as np
import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import xelungseg
from xelungseg import XeLungSegError
from xelungseg.imaging import files, separable
from xelungseg.imaging.volume import Volume
from xelungseg.ventilation.measures import measures_of
from xelungseg.ventilation.montage import Montage
from xelungseg.ventilation.recipes import RECIPES, find

AFFINE = np.diag([10.0, 25, 10, 1])


def phantom(values, labels=1):
    """Values in a row inside the mask, with a bright voxel outside it."""
    scan, mask = np.zeros((len(values) + 4, 5, 5)), np.zeros((len(values) + 4, 5, 5), np.uint8)
    scan[2:-2, 2, 2], mask[2:-2, 2, 2], scan[0, 0, 0] = values, labels, 9999
    return Volume(scan, AFFINE), mask


def test_threshold_60_with_zeros_and_values_on_every_edge():
    values = [0, 0, 5.9, 6, 8, 10, 12, 14, 20, 24.1]  # Their mean is 10.
    for scale in (1, 0.1, 3e-7, 7e11):
        found = measures_of(*phantom(np.multiply(values, scale), [1] * 4 + [2] * 6))
        assert found.both.bins_percent == pytest.approx([30, 10, 10, 10, 10, 30])
        assert (found.vdp_percent, found.left.vdp_percent, found.right.vdp_percent) == (30, 75, 0)
    volumes = [region.volume_l for region in (found.both, found.left, found.right)]
    assert volumes == pytest.approx([0.025, 0.01, 0.015])
    assert found.both.cv == pytest.approx(statistics.pstdev(values) / 10)
    assert found.left.cv == pytest.approx(
        statistics.pstdev(values[:4]) / statistics.mean(values[:4])
    )
    assert found.bins.voxels[:, 2, 2].tolist() == [0, 0, 1, 1, 1, 2, 3, 4, 5, 6, 6, 6, 0, 0]
    assert sum(found.histogram) == pytest.approx(100) and found.histogram[0] == 20


@pytest.mark.parametrize(
    ("name", "percent"),
    [
        ("duke-gx", [20, 10, 10, 10, 10, 40]),  # On an edge goes up, and zeros are defect.
        ("duke-gx-raw", [20, 10, 10, 10, 10, 40]),
        ("duke-vent", [10, 10, 10, 10, 10, 30]),  # On an edge goes down, and zeros are in no bin.
    ],
)
def test_dukes_binning(name, percent):
    recipe = replace(RECIPES[name], n4=())
    values = 700 * np.array([0, 0, *recipe.edges, 1, 1, 1])
    assert measures_of(*phantom(values), recipe).both.bins_percent == pytest.approx(percent)


def median_by_loops(array):
    padded, result = np.pad(array, 1), np.zeros_like(array)
    for i, j, k in np.ndindex(array.shape):
        result[i, j, k] = sorted(padded[i : i + 3, j + 1, k : k + 3].ravel())[4]
    return result


def test_xiplines_filters():
    rng = np.random.default_rng(0)
    voxels, mask = rng.integers(0, 7, (9, 4, 8)).astype(float), np.zeros((9, 4, 8), np.uint8)
    mask[1:8, 1:4, :6] = 1
    scan, inside = Volume(voxels, AFFINE), mask > 0
    defects = inside & (voxels < 0.6 * voxels[inside & (voxels > 0)].mean())
    expected = 100 * median_by_loops(defects.astype(int))[inside].mean()
    assert measures_of(scan, mask, find("xipline-threshold")).vdp_percent == pytest.approx(expected)
    signal = median_by_loops(voxels)[inside]
    bins = [sum(v > edge * signal.mean() for edge in (0.33, 0.66, 1, 1.33, 1.66)) for v in signal]
    found = measures_of(scan, mask, find("xipline-mean-raw")).both.bins_percent
    assert found == pytest.approx([100 * bins.count(n) / len(bins) for n in range(6)])


def test_k_means_finds_six_plain_levels():
    counts = [5, 15, 10, 20, 30, 20]
    values = np.repeat([0, 8, 30, 52, 75, 100], counts)
    assert measures_of(*phantom(values), find("k-means")).both.bins_percent == pytest.approx(counts)


@pytest.mark.parametrize("name", [name for name, recipe in RECIPES.items() if recipe.n4])
def test_n4_removes_a_coil_bias(sample, name):
    mask = sample.true_mask.voxels[::4, ::4, ::4]
    bias = np.exp(0.035 * (np.arange(32) - 16))[:, None, None]
    noise = 1 + 0.03 * np.random.default_rng(0).standard_normal(mask.shape)
    scan = Volume(bias * noise, np.diag([12.5, 12.5, 12.5, 1]))
    assert measures_of(scan, mask).both.cv > 0.2
    assert measures_of(scan, mask, find(name)).both.cv < 0.07


@given(
    st.permutations(range(3)),
    st.tuples(*[st.booleans()] * 3),
    st.sampled_from([name for name, recipe in RECIPES.items() if not recipe.n4]),
)
def test_the_voxel_order_changes_nothing(slices, slices_result, order, flips, name):
    sides = slices_result.sides
    expected = measures_of(slices, sides.voxels, find(name))
    found = measures_of(
        slices.reorder(order, flips), sides.reorder(order, flips).voxels, find(name)
    )
    assert (found.both.bins_percent, found.snr) == (expected.both.bins_percent, expected.snr)
    assert np.array_equal(found.bins.voxels, expected.bins.reorder(order, flips).voxels)


def test_a_sites_own_edges(tmp_path):
    path = tmp_path / "our site.json"
    path.write_text('{"edges": [0.1, 0.2, 0.4, 0.6, 0.8], "percentile": 100}', "utf-8-sig")
    found = measures_of(*phantom([5, 15, 15, 30, 100]), find(path))
    assert (found.recipe, found.both.bins_percent) == ("our site", [20, 40, 20, 0, 0, 20])
    for text, cause in (
        ('{"edges": [0.3, 0.2, 0.4, 0.6, 0.8]}', "five rising"),
        ('{"edges": [1, 2, 3, 4, 5], "name": "duke-gx"}', "is taken"),
        ('{"edges": [1, 2, 3, 4, 5], "percentil": 9}', "unknown key"),
        ("[1, 2", "not a recipe"),
    ):
        path.write_text(text)
        with pytest.raises(XeLungSegError, match=cause):
            find(path)


def test_a_mask_without_signal_has_no_vdp():
    with pytest.raises(XeLungSegError, match="no signal"):
        measures_of(*phantom([0, 0, 0]))


@pytest.fixture
def pair(tmp_path, slices, slices_result):
    files.write(slices, tmp_path / "$a$ é.nii.gz")
    slices_result.save(tmp_path / "mask.nii.gz")
    return tmp_path / "$a$ é.nii.gz", tmp_path / "mask.nii.gz"


def test_the_command_and_the_api_agree_and_find_the_sides(run, pair, slices, slices_result):
    row = json.loads(run("measure", *pair, "--json"))
    assert row == xelungseg.measure(pair[0], slices_result.to_image()).summary()
    signal = slices.voxels[slices_result.sides.voxels > 0]
    assert row["vdp_percent"] == pytest.approx(100 * np.mean(signal < 0.6 * signal.mean()))
    assert row["left"]["volume_l"] == pytest.approx(slices_result.summary()["left_l"], abs=1e-4)
    assert row["recipe"] == "threshold-60" and "Recipe threshold-60" in run("measure", *pair)


def test_the_report_is_one_page_that_says_it_all(run, refused, pair, tmp_path, sample):
    files.write(sample.proton, tmp_path / "1H.nrrd")
    more = ("--proton", tmp_path / "1H.nrrd", "--reader", r"$\x$ <b>", "--json")
    row = json.loads(run("measure", *pair, "--report", tmp_path / "r.pdf", *more))
    [page] = pypdf.PdfReader(tmp_path / "r.pdf").pages
    text = " ".join(page.extract_text().split())
    for part in (
        "$a$ é.nii.gz",
        r"$\x$ <b>",
        f"{row['vdp_percent']:.1f}",
        "threshold-60",
        "1H, with",
    ):
        assert part in text
    assert len(page.images) == 3 and "which made this very mask" in text
    assert "named as a PDF" in refused("measure", *pair, "--report", pair[1])


def test_a_picture_has_the_patients_right_on_its_left(run, tmp_path, slices, slices_result):
    right = separable.blur(slices_result.sides.voxels == 2, [1, 1, 0])
    files.write(
        slices.with_voxels(right + 0.3 * (slices_result.sides.voxels == 1)), tmp_path / "s.nii"
    )
    run("segment", tmp_path / "s.nii", "-o", tmp_path / "m.nii", "--picture")
    picture = np.asarray(Image.open(tmp_path / "m.nii.png")).astype(int)
    tile = picture[len(picture) // 3 : 2 * len(picture) // 3, : picture.shape[1] // 4]
    left, right = np.array_split(tile, 2, axis=1)
    assert left.mean() > 2 * right.mean()
    assert (left[..., 2] > left[..., 0]).any() and not (left[..., 0] > left[..., 2]).any()


def test_a_montage_has_no_holes_where_pixels_fall_between_voxels():
    mask = Volume(np.ones((159, 5, 159), np.uint8), np.diag([2.0, 15, 2, 1]))  # Pixels of 1 mm.
    tiles = Montage.of(mask, False, 1).coloured(mask, None)
    assert (tiles[0, 30:-30, 30:-30] == (1, 0, 0)).all()
