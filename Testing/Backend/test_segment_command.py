import csv
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from xelungseg.cli.main import main
from xelungseg.imaging import files
from xelungseg.imaging.volume import dice


def test_sample_then_segment(run, tmp_path):
    run("sample", "-o", tmp_path)
    printed = run("segment", tmp_path / "xenon.nii.gz", "-o", tmp_path / "mask.nii.gz", "--json")
    mask, truth, proton = (
        files.read(tmp_path / f"{n}.nii.gz") for n in ("mask", "true_mask", "proton")
    )
    result = json.loads(printed)
    assert result["volume_l"] == pytest.approx(mask.voxels.sum() * 3.125**3 / 1e6, abs=1e-3)
    assert [finding["code"] for finding in result["findings"]] == ["shape-only"]
    assert np.unique(mask.voxels).tolist() == [0, 1]
    assert dice(mask.voxels, truth.voxels) > 0.95
    assert np.allclose(proton.affine, truth.affine)
    body = proton.voxels[proton.voxels > 200].mean()
    assert np.mean(proton.voxels[truth.voxels > 0] < 0.6 * body) > 0.95


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_the_mask_goes_under_the_scans_header(run, tmp_path, sample, sample_result, kind):
    scan = sample.xenon.reorder((2, 0, 1), (True, False, True))
    image = kind(scan.voxels[..., None] * 0.37 + 0.1, None, dtype=np.int16)
    image.set_qform(np.diag([1e-3, 1e-3, 1e-3, 1]) @ scan.affine, "aligned")
    image.header.set_xyzt_units("meter", "sec")
    image.header["descrip"], image.header["cal_max"] = "breath-hold", 900
    nibabel.save(image, tmp_path / "scan.nii")
    run("segment", tmp_path / "scan.nii", "-o", tmp_path / "mask.nii.gz", "--labels", "sides")
    source, mask = (nibabel.load(tmp_path / name) for name in ("scan.nii", "mask.nii.gz"))
    changed = {
        key for key in source.header if source.header[key].tobytes() != mask.header[key].tobytes()
    }
    assert changed == {"datatype", "bitpix", "cal_max", "intent_name"}
    expected = sample_result.sides.in_order_of(scan.affine).voxels
    assert np.mean(mask.get_fdata()[..., 0] != expected) < 2e-4


@pytest.mark.parametrize(
    "source, target", [(".nrrd", ".nrrd"), (".mhd", ".nii"), (".nii", ".mha"), (".nhdr", ".mhd")]
)
def test_formats_that_itk_wrote(run, tmp_path, sample_file, sample_result, source, target):
    scan = sitk.DICOMOrient(sitk.ReadImage(sample_file), "ILP")
    sitk.WriteImage(scan, tmp_path / f"scan{source}")
    inputs = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run(
        "segment",
        tmp_path / f"scan{source}",
        "-o",
        tmp_path / f"scan{target}".replace(f"scan{source}", f"mask{source}"),
        "--labels",
        "sides",
    )
    [written] = set(tmp_path.iterdir()) - set(inputs)
    mask = sitk.ReadImage(written)
    for part in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert np.allclose(getattr(mask, part)(), getattr(scan, part)(), atol=1e-4)
    sides = sitk.GetArrayFromImage(sitk.DICOMOrient(mask, "RAS")).T
    assert np.array_equal(sides, sample_result.sides.voxels)
    assert all(path.read_bytes() == content for path, content in inputs.items())


def test_complex_data_and_nan_outside_the_field(run, tmp_path, sample, sample_result):
    voxels = (sample.xenon.voxels * np.exp(0.2j * np.arange(128))).astype(np.complex64)
    voxels[:4] = np.nan
    nibabel.save(nibabel.Nifti1Image(voxels, sample.xenon.affine), tmp_path / "scan.nii")
    run("segment", tmp_path / "scan.nii", "-o", tmp_path / "mask.nii")
    assert dice(files.read(tmp_path / "mask.nii").voxels, sample_result.sides.voxels) > 0.99


@pytest.mark.parametrize("name", ["mask.nii.gz", "mask.nrrd"])
def test_a_rerun_replaces_its_own_mask_but_not_a_corrected_one(
    run, refused, tmp_path, sample_file, name
):
    command = "segment", sample_file, "-o", tmp_path / name
    run(*command, "--labels", "sides")
    run(*command)
    automatic = files.read(tmp_path / name).voxels
    assert automatic.max() == 1
    corrected = sitk.ReadImage(tmp_path / name)
    corrected[0, 0, 0] = 1
    sitk.WriteImage(corrected, tmp_path / name)
    assert "corrections" in refused(*command)
    run(*command, "--overwrite")
    assert np.array_equal(files.read(tmp_path / name).voxels, automatic)


def test_several_scans_give_a_folder_and_a_table(
    tmp_path, sample_file, sample_result, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    for folder in ("=1+1", "b"):
        Path(folder).mkdir()
        shutil.copy(sample_file, folder)
    assert (
        main(["segment", "=1+1/xenon.nii.gz", "gone.nii", "b/xenon.nii.gz", "-o", "out", "--json"])
        == 1
    )
    printed = capfd.readouterr()
    assert printed.err.count("\n") == 1 and "1 of 3 scans failed" in printed.err
    assert len(json.loads(printed.out)["scans"]) == 3
    first, failed, last = csv.DictReader(Path("out/segmentations.csv").read_text().splitlines())
    assert first["scan"].startswith("'=1+1")
    assert "does not exist" in failed["error"] and failed["volume_l"] == ""
    assert float(last["volume_l"]) == pytest.approx(sample_result.volume_l, abs=1e-3)
    assert files.images_in(Path("out")) == [
        Path("out/=1+1/xenon.nii.gz"),
        Path("out/b/xenon.nii.gz"),
    ]
