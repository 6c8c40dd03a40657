import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xelungseg.imaging import files
from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from xelungseg.learning.cases import find_cases
from xelungseg.simulation import mean_shape, multislice, radial, reader, shapes
from xelungseg.simulation.anatomy import AIRWAY, make_chest
from xelungseg.simulation.disease import ventilate
from xelungseg.simulation.scanner import band_limit, noisy
from xelungseg.simulation.simulator import make_subject, scan_subject
from xelungseg.ventilation.measures import vdp_percent


@pytest.fixture(scope="module")
def chest(shape):
    return make_chest(shape, np.random.default_rng(0), typical=True)


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_any_seed_gives_a_usable_scan(shape, seed):
    rng = np.random.default_rng(seed)
    subject = make_subject(shape, rng)
    scan = scan_subject(subject, rng)
    image, mask = scan.image.voxels, scan.mask.voxels
    assert image.shape == mask.shape and np.array_equal(scan.image.affine, scan.mask.affine)
    assert np.isfinite(image).all() and image.min() >= 0
    assert image[mask > 0].mean() > image[mask == 0].mean()
    share = scan.mask.litres / subject.chest.volume(subject.chest.lobes).litres
    cut_off = any(np.moveaxis(mask, axis, 0)[[0, -1]].any() for axis in range(3))
    assert (0.2 if cut_off else 0.8) < share < 1.45
    if not subject.chest.resected:
        assert np.argwhere(mask == LEFT)[:, 0].mean() < np.argwhere(mask == RIGHT)[:, 0].mean()


def test_chests_run_from_children_to_large_adults_and_some_lack_a_lung(shape):
    chests = [make_chest(shape, np.random.default_rng(seed)) for seed in range(240)]
    litres = [chest.volume(chest.lobes).litres for chest in chests]
    assert min(litres) < 1.2 and max(litres) > 6
    lungs = [len({LEFT, RIGHT} & set(np.unique(chest.labels()))) for chest in chests]
    assert lungs == [1 if chest.resected else 2 for chest in chests]
    assert 1 in lungs


def test_the_trachea_holds_gas_but_is_not_lung(chest):
    central = chest.labels() == AIRWAY
    assert 0.015 < chest.volume(central).litres < 0.1
    assert not chest.lobes[central].any()
    assert ventilate(chest, 0, np.random.default_rng(0))[central].mean() > 0.4


def test_defects_grow_with_severity(chest):
    def vdp(severity):
        gases = (ventilate(chest, severity, np.random.default_rng(seed)) for seed in range(6))
        return np.median([vdp_percent(chest.volume(gas), chest.lobes) for gas in gases])

    assert vdp(0) < 8 < 15 < vdp(0.5) < vdp(1)
    assert vdp(1) > 35


@pytest.mark.parametrize("scanner", [multislice, radial])
def test_the_image_lies_where_its_mask_does(chest, scanner):
    gas = chest.volume((chest.lobes > 0).astype(np.float32))
    offsets = []
    for seed in range(5):
        scan = scanner.acquire(gas, chest.labels(), 50, np.random.default_rng(seed))
        bright = scan.image.voxels > 0.5 * np.median(scan.image.voxels[scan.mask.voxels > 0])
        centres = [np.argwhere(voxels).mean(axis=0) for voxels in (bright, scan.mask.voxels)]
        offsets.append(np.linalg.norm(np.subtract(*centres) * scan.image.spacing))
    assert np.median(offsets) < 2


def test_thick_slice_labels_are_generous_and_3d_labels_are_not(chest):
    labels, true = chest.volume(chest.labels()), chest.volume(chest.lobes).litres
    fine = [np.arange(0, axis[-1], 2.0) for axis in labels.axes()]
    assert Volume.from_axes(reader.outline_volume(labels, fine), fine).litres == pytest.approx(
        true, rel=0.02
    )
    thick = [fine[0], np.arange(0, fine[1][-1], 15.0), fine[2]]
    gas = (chest.lobes > 0).astype(np.float32)
    lit = reader.outline_slices(labels, gas, thick, 1)
    assert 1.06 < Volume.from_axes(lit, thick).litres / true < 1.22
    dark = reader.outline_slices(labels, gas * (chest.lobes > 2), thick, 1)
    left = chest.volume(labels.voxels == LEFT).litres
    kept = Volume.from_axes(dark == LEFT, thick).litres / left
    assert 0.8 < kept < 1  # A lung without gas loses only its partly filled rim.


def test_a_limited_band_rings_and_wraps():
    axis, pixels = np.arange(-200.0, 200), np.arange(-100.0, 100)
    image = band_limit(axis, pixels, 40, 200) @ ((axis > 60) & (axis < 140))
    assert 1.07 < image.max() < 1.11  # Gibbs' overshoot.
    assert image[pixels == -85] > 0.9 and abs(image[pixels == 0]) < 0.05


def test_noise_has_the_asked_snr():
    noise = 3 * np.random.default_rng(0).standard_normal((40, 40, 40))
    assert noisy(np.full_like(noise, 8), noise, noise < 99, 4).std() == pytest.approx(2, rel=0.03)


def test_simulate_is_seeded_and_gives_a_data_folder(run, refused, tmp_path, shapes_folder):
    def simulate(name, seed):
        run("simulate", shapes_folder, "-o", tmp_path / name, "--seed", seed, "--count", 2)
        return [case.read()[0].voxels.tobytes() for case in find_cases(tmp_path / name)]

    (tmp_path / "b").mkdir()
    assert simulate("a", 5) == simulate("b", 5) != simulate("c", 6)
    assert "not an empty folder" in refused("simulate", shapes_folder, "-o", tmp_path / "a")
    run("simulate", shapes_folder, "-o", tmp_path / "d", "--held-back", "--scanner", "radial")
    [row] = csv.DictReader((tmp_path / "d" / "cases.csv").read_text().splitlines())
    assert row["shape"].startswith("held") and row["scanner"] == "radial"


def test_shapes_with_sides_get_lobes_and_wrong_ones_are_refused(refused, tmp_path, shape):
    sides = np.array([0, 1, 1, 2, 2, 2], np.uint8)[shape.voxels]
    path = tmp_path / "shapes" / "shape.nrrd"
    files.write(shape.with_voxels(sides).reorder((1, 2, 0), (True, False, True)), path)
    assert np.mean(shapes.read_shape(path).voxels[sides > 0] == shape.voxels[sides > 0]) > 0.75
    for voxels, cause in (
        (sides[::-1], "left lung on the left"),
        (sides * 100, "not a lung shape"),
    ):
        files.write(shape.with_voxels(voxels), path)
        assert cause in refused("simulate", path.parent, "-o", tmp_path / "out")


def test_the_stored_shape_is_the_mean_of_the_training_shapes(data):
    paths = shapes.find_shapes(data / "shapes" / "totalseg")
    used = (path for path in paths if not shapes.is_held_back(files.stem_of(path)))
    mean = mean_shape.mean_shape(map(shapes.read_shape, used))
    assert np.mean(mean.voxels == files.read(mean_shape.STORED).voxels) > 0.9999
