"""Headers that lie, and the pipelines that ignore them."""

import json
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import io
from test_geometry import volumes

from xelungseg import XeLungSegError, measure
from xelungseg.imaging import files, geometry
from xelungseg.imaging.masks import read_mask, write_mask
from xelungseg.imaging.volume import Volume, dice, has_true_sides
from xelungseg.learning import compass as compass_training
from xelungseg.segmentation import compass
from xelungseg.segmentation.placement import placed


def bare(array, path, pixdim=None, affine=np.eye(4)):  # noqa: B008
    image = nibabel.Nifti1Image(array, affine)
    if pixdim is not None:
        image.header["pixdim"][1:4] = pixdim
    nibabel.save(image, path)
    return path


def array_in(path):
    return io.loadmat(path)["labels"] if path.suffix == ".mat" else nibabel.load(path).get_fdata()


def as_duke(ras):
    """Superior to inferior, right to left, anterior to posterior."""
    return ras[::-1, ::-1, ::-1].transpose(2, 0, 1)


@given(st.sampled_from(compass.CODES))
def test_axis_codes_are_nibabels(code):
    affine = geometry.affine_of((4, 5, 6), (2, 3, 9), code)
    assert "".join(nibabel.aff2axcodes(affine)) == code == geometry.axes_of(affine)


@given(volumes())
def test_the_code_of_a_tilted_grid(volume):
    assert geometry.axes_of(volume.affine) == "".join(nibabel.aff2axcodes(volume.affine))


def test_a_duke_file_has_its_true_size_and_sides(segmenter, tmp_path, sample, sample_result):
    path = bare(as_duke(sample.xenon.voxels).astype(float), tmp_path / "renamed.nii", 0.03125)
    for source in (path, sitk.ReadImage(path)):
        result = segmenter(source)
        assert result.volume_l == pytest.approx(sample_result.volume_l, rel=1e-4)
        assert (
            dice(result.mask("sides").voxels == 1, as_duke(sample_result.sides.voxels) == 1) > 0.999
        )
        assert result.findings == sample_result.findings
    assert result.to_image().GetSpacing() == (0.03125,) * 3


@pytest.mark.parametrize("is_dukes", [True, False])
def test_the_duke_gx_profile(run, tmp_path, sample, sample_file, sample_result, is_dukes):
    duke = bare(as_duke(sample.xenon.voxels), tmp_path / "gas_highreso.nii", 0.03125)
    run("segment", duke if is_dukes else sample_file, "-o", tmp_path / "m.nii", "--for", "duke-gx")
    assert np.array_equal(array_in(tmp_path / "m.nii"), as_duke(sample_result.mask().voxels))
    mask, scan = (nibabel.load(path).header for path in (tmp_path / "m.nii", duke))
    for field in ("pixdim", "srow_x", "srow_y", "srow_z", "sform_code", "qform_code"):
        assert np.array_equal(mask[field], scan[field])


def test_a_placeholder_gives_a_mask_but_no_litres(run, tmp_path, slices, slices_result):
    def segment(*more):
        arguments = ("-o", tmp_path / "mask.nii", "--json", "--for", "duke-vent", *more)
        row = json.loads(run("segment", bare(slices.voxels, tmp_path / "scan.nii"), *arguments))
        overlap = dice(array_in(tmp_path / "mask.nii"), slices_result.sides.voxels)
        return row, [finding["code"] for finding in row["findings"]], overlap

    row, codes, overlap = segment()
    assert (row["volume_l"], row["left_l"]) == (None, None) and overlap > 0.96
    assert codes[:2] == ["no-voxel-size", "orientation-inferred"]
    assert "LIP" in row["findings"][1]["message"]
    row, codes, overlap = segment("--spacing", 3.125, 3.125, 12.5)
    assert row["volume_l"] == pytest.approx(slices_result.volume_l, abs=1e-4) and overlap == 1
    row, codes, overlap = segment("--spacing", 3.125, 3.125, 12.5, "--axes", "lip")
    assert row["left_l"] == slices_result.summary()["left_l"] and overlap == 1
    assert codes == [finding.code for finding in slices_result.findings]


def test_what_each_kind_of_header_leaves_unknown(tmp_path, slices):
    def known(path):
        scan = files.read(path)
        return scan.knows_spacing, scan.knows_axes

    voxels, affine, path = slices.voxels, slices.affine, tmp_path / "scan.nii"
    assert known(bare(voxels, path, affine=affine)) == (True, True)
    assert known(bare(voxels, path, affine=None)) == (False, False)
    assert known(bare(voxels, path, slices.spacing, None)) == (True, False)
    assert known(bare(voxels, path, slices.spacing)) == (True, False)
    assert known(bare(voxels, path, [2, 2, 9], affine)) == (False, True)
    assert known(bare(voxels, path, affine=affine / [10, 10, 10, 1])) == (False, False)
    assert known(bare(voxels, path, affine=affine / [1, 1, 12.5, 1])) == (False, False)
    mirrored = nibabel.Nifti1Image(voxels, affine)
    mirrored.set_qform(np.diag([-1, 1, 1, 1]) @ affine, "scanner", update_affine=False)
    nibabel.save(mirrored, path)
    assert known(path) == (True, False)
    header = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 128 128 16\nspacings: 3 3 12\n"
    nrrd = tmp_path / "bare.nrrd"
    nrrd.write_bytes(header + b"endian: little\nencoding: raw\n\n" + voxels.T.tobytes())
    assert known(nrrd) == (True, False)


def test_the_anatomy_gives_the_orientation_in_all_48_orders(slices):
    for order, flips in product(permutations(range(3)), product((False, True), repeat=3)):
        turned = slices.reorder(order, flips)
        scan, has_sides = placed(files.read(Volume(turned.voxels, np.eye(4))))
        assert has_sides and geometry.axes_of(scan.affine) == geometry.axes_of(turned.affine)


def test_a_symmetric_chest_gets_no_sides(segmenter, tmp_path, slices):
    result = segmenter(
        bare(slices.voxels + slices.voxels[::-1], tmp_path / "s.nii", slices.spacing)
    )
    summary = result.summary()
    assert summary["volume_l"] > 3 and summary["left_l"] is summary["right_l"] is None
    assert result.findings[0].code == "no-sides"
    with pytest.raises(XeLungSegError, match="--axes"):
        result.save(tmp_path / "mask.nii", "sides")


@pytest.mark.parametrize(
    ("option", "cause"),
    [(["--axes", "LRS"], "not an orientation"), (["--spacing", 0.3, 0.3, 1.25], "size of a chest")],
)
def test_impossible_geometry_is_refused(refused, tmp_path, sample_file, option, cause):
    assert cause in refused("segment", sample_file, "-o", tmp_path / "mask.nii", *option)


def test_a_profile_that_does_not_fit_is_refused(refused, tmp_path, slices):
    files.write(slices, tmp_path / "scan.nrrd")
    for profile, name in (("duke-gx", "m.nii"), ("duke-vent", "m.nii"), ("xipline", "m.mat")):
        arguments = ("segment", tmp_path / "scan.nrrd", "--for", profile, "-o")
        assert "does not fit" in refused(*arguments, tmp_path / name)
        assert "needs a name that ends" in refused(*arguments, tmp_path / "m.nrrd")
        assert "cannot hold sides" in refused(*arguments, tmp_path / name, "--labels", "sides")


RAS, LIP = np.diag([3.0, 3, 3, 1]), geometry.affine_of((128, 128, 9), (3, 3, 15), "LIP")


@pytest.mark.parametrize(
    ("profile", "shape", "header", "arranged"),
    [
        ("duke-gx", (128,) * 3, {"pixdim": 0.03125}, lambda a: a),
        ("duke-gx", (128,) * 3, {"affine": RAS}, as_duke),
        ("duke-vent", (128, 128, 9), {}, lambda a: a),
        ("xipline", (70, 50, 9), {"affine": None}, lambda a: a.swapaxes(0, 1)),
        ("xipline", (70, 50, 40), {"affine": RAS}, lambda a: a[::-1, ::-1].swapaxes(0, 1)),
        ("xipline", (70, 50, 9), {"affine": LIP}, lambda a: a[:, ::-1].transpose(2, 0, 1)),
    ],
)
def test_export_import_export_is_the_identity(tmp_path, profile, shape, header, arranged):
    lungs = (np.random.default_rng(0).random(shape) < 0.3).astype(np.uint8)
    scan = files.read(bare(lungs, tmp_path / "scan.nii", **header))
    first, second = (tmp_path / f"{n}.{'mat' if profile == 'xipline' else 'nii'}" for n in "ab")
    write_mask(scan, first, scan, profile=profile)
    write_mask(read_mask(first, scan), second, scan, profile=profile)
    for path in (first, second):
        assert np.array_equal(array_in(path), arranged(lungs))
        files.protect_edits(path)


def test_xiplines_airway_label_is_not_lung_and_its_edits_are_kept(tmp_path, slices):
    io.savemat(tmp_path / "scan.mat", {"image": slices.voxels})
    scan, labels = files.read(tmp_path / "scan.mat"), np.zeros(slices.voxels.shape)
    labels[:9], labels[20:30] = 1, 2
    io.savemat(tmp_path / "mask.mat", {"labels": labels})
    mask = read_mask(tmp_path / "mask.mat", scan)
    assert np.array_equal(mask.voxels, labels == 1)
    with pytest.raises(XeLungSegError, match="may hold corrections"):
        write_mask(mask, tmp_path / "mask.mat", scan, profile="xipline")


def test_the_orientation_network_can_be_trained(monkeypatch, tmp_path, sample, slices):
    cube = compass.thumbnail(sample.xenon.voxels)[0]
    np.savez(tmp_path / "weights.npz", **compass_training.fit(cube[None], steps=60))
    monkeypatch.setattr(compass, "WEIGHTS", tmp_path / "weights.npz")
    assert compass.bearing(slices.voxels).code == "LIP"


@pytest.mark.parametrize("claimed", ["LPS", "LSP", "LIA"])
def test_a_plausible_but_false_orientation_is_disbelieved(
    segmenter, slices, slices_result, claimed
):
    affine = geometry.affine_of(slices.voxels.shape, slices.spacing, claimed)
    result = segmenter(Volume(slices.voxels, affine))
    assert np.array_equal(result.mask("sides").voxels, slices_result.sides.voxels)
    assert result.findings[0].code == "orientation-inferred"
    assert np.array_equal(result.mask().affine, affine)


@pytest.mark.parametrize("claimed", ["RSP", "LSP"])
def test_a_masks_sides_are_not_held_to_a_disbelieved_header(slices, slices_result, claimed):
    affine = geometry.affine_of(slices.voxels.shape, slices.spacing, claimed)
    found = measure(Volume(slices.voxels, affine), Volume(slices_result.sides.voxels, affine))
    assert found.summary()["left"]["volume_l"] == pytest.approx(
        slices_result.summary()["left_l"], abs=1e-3
    )


def test_a_mirrored_header_is_followed_and_noted(segmenter, slices):
    result = segmenter(Volume(slices.voxels, np.diag([-1, 1, 1, 1]) @ slices.affine))
    assert result.findings[0].code == "looks-mirrored" and has_true_sides(result.mask("sides"))
