"""A file as users really save it gives the clean file's result."""

import h5py
import nibabel
import numpy as np
import pytest
from scipy import io

from xelungseg import XeLungSegError
from xelungseg.imaging import files, geometry
from xelungseg.imaging.masks import read_mask, with_sides
from xelungseg.imaging.volume import dice

RAMP = np.exp(1j * np.linspace(0, 9, 128))[:, None, None]


def in_metres(voxels, affine):
    image = nibabel.Nifti1Image(voxels, np.diag([1e-3, 1e-3, 1e-3, 1]) @ affine)
    image.header.set_xyzt_units("meter")
    return image


def qform_only(voxels, affine):
    image = nibabel.Nifti1Image(voxels, None)
    image.set_qform(affine, "scanner")
    return image


def with_nan(voxels, affine):
    voxels = voxels.astype(np.float32)
    voxels[:6], voxels[:, -6:] = np.nan, np.nan
    return nibabel.Nifti1Image(voxels, affine)


FORMS = {
    "complex.nii": lambda v, a: nibabel.Nifti1Image((v * RAMP).astype(np.complex64), a),
    "fourth axis.nii": lambda v, a: nibabel.Nifti1Image(v[..., None], a),
    "scaled.nii": lambda v, a: nibabel.Nifti1Image(v * 1e-9, a, dtype=np.int16),
    "big-endian.nii": lambda v, a: nibabel.Nifti1Image(v, a, nibabel.Nifti1Header(endianness=">")),
    "second.nii": nibabel.Nifti2Image,
    "pair.img": nibabel.Nifti1Pair,
    "metres.nii": in_metres,
    "qform.nii": qform_only,
    "nan.nii": with_nan,
    "Poumon é.NII.GZ": nibabel.Nifti1Image,
    "analyze.hdr": nibabel.AnalyzeImage,
    "ANALYZE.IMG": nibabel.AnalyzeImage,
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_a_scan(segmenter, tmp_path, slices, slices_result, name):
    nibabel.save(FORMS[name](slices.voxels, slices.affine), tmp_path / name)
    result = segmenter(tmp_path / name)
    assert result.volume_l == pytest.approx(slices_result.volume_l, rel=0.01)
    for side in (1, 2):
        found = result.mask("sides").voxels == side
        assert dice(found, slices_result.sides.voxels == side) >= 0.99
    for suffix in (".nii.gz", ".nrrd"):
        result.save(tmp_path / f"mask{suffix}")
        mask = read_mask(tmp_path / f"mask{suffix}", files.read(tmp_path / name))
        assert np.array_equal(mask.voxels, result.mask().voxels)


def test_one_of_several_volumes_can_be_chosen(run, tmp_path, slices, slices_result):
    both = np.stack([0 * slices.voxels, slices.voxels], axis=3)
    nibabel.save(nibabel.Nifti1Image(both, slices.affine), tmp_path / "scan.nii")
    run("segment", tmp_path / "scan.nii", "-o", tmp_path / "mask.nii", "--series", "2")
    assert np.array_equal(files.read(tmp_path / "mask.nii").voxels, slices_result.mask().voxels)


def save_7_3(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if np.iscomplexobj(array):
                array = np.rec.fromarrays([array.real, array.imag], names="real,imag")
            file[name] = array.T
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def test_matlab_files_of_dukes_gas_exchange_pipeline(segmenter, tmp_path, sample, sample_result):
    order = geometry.affine_of((128,) * 3, (1, 1, 1), "ILP")
    gas, sides = (
        volume.in_order_of(order).voxels for volume in (sample.xenon, sample_result.sides)
    )
    variables = {"image_gas_highreso": gas * RAMP, "image_dissolved": gas[::-1], "mask": sides > 0}
    io.savemat(tmp_path / "s.mat", variables | {"dict_dis": {"fov": 40.0, "site": "x"}})
    result = segmenter(tmp_path / "s.mat")
    assert dice(result.mask("sides").voxels == 1, sides == 1) > 0.999
    assert result.volume_l == pytest.approx(sample_result.volume_l, rel=1e-3)
    assert np.array_equal(read_mask(tmp_path / "s.mat", result.scan).voxels, sides > 0)


def test_matlab_files_of_dukes_ventilation_pipeline(segmenter, tmp_path, slices, slices_result):
    variables = {"ventilation_raw": slices.voxels, "proton_reg": slices.voxels[::-1]}
    io.savemat(tmp_path / "s.mat", variables | {"FOVdim": 400.0, "xenonslicethickness": 12.5})
    result = segmenter(tmp_path / "s.mat")
    assert np.array_equal(result.mask().voxels, slices_result.mask().voxels)
    assert result.volume_l == pytest.approx(slices_result.volume_l)
    assert np.array_equal(result.scan.read_proton().voxels, slices.voxels[::-1])


@pytest.mark.parametrize("version", [5, 7.3])
def test_other_matlab_files(tmp_path, slices, version):
    def saved(**arrays):
        if version == 5:
            nested = {k: {"Image": v} if k == "Ventilation" else v for k, v in arrays.items()}
            io.savemat(tmp_path / "a.MAT", nested, appendmat=False)
        else:
            named = {k.replace("Ventilation", "Ventilation/Image"): v for k, v in arrays.items()}
            save_7_3(tmp_path / "a.MAT", named)
        return tmp_path / "a.MAT"

    gas = slices.voxels
    for path, series in (
        (lambda: saved(anything=gas * RAMP, te=np.ones((1, 1))), None),
        (lambda: saved(Ventilation=gas, other=gas[::-1]), None),
        (lambda: saved(a=gas[::-1], b=gas), "b"),
    ):
        scan = files.read(path(), series=series)
        assert np.allclose(scan.voxels, gas) and not scan.knows_spacing
    with pytest.raises(XeLungSegError, match=r"a \(128 x 128 x 16\); b \("):
        files.read(tmp_path / "a.MAT")


@pytest.mark.parametrize(
    "form",
    [
        lambda m: m * np.uint8(255),
        lambda m: m.astype(np.float64),
        lambda m: np.where(m, 0.6, 0.2).astype(np.float32),
        lambda m: np.where(m, 1, np.nan),
        lambda m: m[..., None],
    ],
)
def test_forms_of_a_mask(tmp_path, slices_result, form):
    mask = slices_result.mask()
    turned = mask.reorder((2, 0, 1), (True, False, True))
    nibabel.save(nibabel.Nifti1Image(form(turned.voxels), turned.affine), tmp_path / "mask.nii")
    stored = read_mask(tmp_path / "mask.nii", slices_result.scan)
    assert np.array_equal(stored.voxels, mask.voxels)
    assert np.array_equal(
        with_sides(stored, slices_result.sides).voxels, slices_result.sides.voxels
    )


@pytest.mark.parametrize("labels", ["binary", "sides"])
def test_a_seg_nrrd_comes_back(tmp_path, slices_result, labels):
    slices_result.save(tmp_path / "mask.seg.nrrd", labels)
    stored = read_mask(tmp_path / "mask.seg.nrrd", slices_result.scan)
    assert np.array_equal(stored.voxels, slices_result.mask(labels).voxels)


@pytest.mark.parametrize("name", ["scan.hdr", "scan.img"])
def test_analyze_beside_a_matlab_file_of_its_name(tmp_path, slices, name):
    nibabel.save(nibabel.AnalyzeImage(slices.voxels, slices.affine), tmp_path / name)
    io.savemat(tmp_path / "scan.mat", {"scan": slices.voxels})
    scan = files.read(tmp_path / name)
    assert np.array_equal(scan.voxels, slices.voxels)
    assert np.allclose(scan.spacing, slices.spacing) and not scan.knows_axes
