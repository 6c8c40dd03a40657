"""Each must give one line that names the cause, and leave every file as it was."""

import errno
import gzip
import json
import os
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from xelungseg import XeLungSegError
from xelungseg.imaging import files, nifti
from xelungseg.segmentation.model import BUNDLED, CARD, GRAPH, WEIGHTS


@pytest.fixture
def refusal(refused, tmp_path):
    return lambda scan, *more: refused(
        "segment", scan, "-o", tmp_path / "out" / "mask.nii.gz", *more
    )


def saved(image, tmp_path):
    nibabel.save(image, tmp_path / "scan.nii")
    return tmp_path / "scan.nii"


def test_missing_empty_and_unknown_files(refusal, tmp_path):
    assert "does not exist" in refusal(tmp_path / "gone.nii.gz")
    assert "no DICOM series" in refusal(tmp_path)
    (tmp_path / "empty.nrrd").touch()
    assert "is empty" in refusal(tmp_path / "empty.nrrd")
    (tmp_path / "scan.png").write_text("picture")
    assert "NIfTI, NRRD, MetaImage" in refusal(tmp_path / "scan.png")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kept", [60, -100_000, -12])
def test_truncated_files(refusal, tmp_path, sample_file, suffix, compressed, kept):
    path = tmp_path / f"scan{suffix}"
    sitk.WriteImage(sitk.ReadImage(sample_file), path, compressed, 1)
    path.write_bytes(path.read_bytes()[:kept])
    assert "truncated or damaged" in refusal(path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", ".nhdr", ".mhd"])
def test_a_changed_byte_in_a_compressed_file(refusal, tmp_path, sample_file, suffix):
    path = tmp_path / f"scan{suffix}"
    sitk.WriteImage(sitk.ReadImage(sample_file), path, True, 1)
    assert files.read(path).voxels.any()
    data = max(tmp_path.iterdir(), key=lambda each: each.stat().st_size)
    sound = data.read_bytes()
    for place in range(len(sound) // 7, len(sound), len(sound) // 7):
        data.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        assert "damaged" in refusal(path)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("shape", [(64, 64), (1, 64, 64), (64, 1, 64)])
def test_2d_files(refusal, tmp_path, suffix, shape):
    path = tmp_path / f"slice{suffix}"
    sitk.WriteImage(sitk.GetImageFromArray(np.ones(shape, np.int16)), path)
    assert "2D image" in refusal(path)


def test_several_volumes_in_one_file(refusal, tmp_path):
    image = nibabel.Nifti1Image(np.ones((20, 20, 20, 2), np.int16), np.diag([9, 9, 9, 1]))
    assert "several volumes" in refusal(saved(image, tmp_path))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_huge_image_is_refused_from_its_header(refusal, tmp_path, suffix):
    path = tmp_path / f"scan{suffix}"
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    nrrd = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 2000 2000 2000\nendian: little\n"
    meta = b"NDims = 3\nDimSize = 2000 2000 2000\nElementType = MET_SHORT\n"
    contents = {
        ".nii.gz": gzip.compress(header.binaryblock + bytes(4000)),
        ".nrrd": nrrd + b"encoding: raw\n\n",
        ".mha": meta + b"ElementDataFile = LOCAL\n",
    }
    path.write_bytes(contents[suffix])
    assert "too large (2000 x 2000 x 2000" in refusal(path)


@pytest.mark.parametrize("offset", [0, 1024])
def test_a_ct_gets_no_mask(segmenter, sample, offset):
    units = np.minimum(sample.proton.voxels * 3.0, 1050) - 1000 + offset
    with pytest.raises(XeLungSegError, match="is a CT" if offset == 0 else "or a CT"):
        segmenter(sample.proton.with_voxels(units))


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_blank_image(refusal, tmp_path, value):
    image = nibabel.Nifti1Image(np.full((64, 64, 64), value, np.float32), np.diag([6, 6, 6, 1]))
    assert "blank" in refusal(saved(image, tmp_path))


def test_noise_and_proton_scans_get_no_mask(segmenter, sample):
    noise = np.random.default_rng(0).rayleigh(size=(128, 128, 128))
    for scan in (sample.xenon.with_voxels(noise), sample.proton):
        with pytest.raises(XeLungSegError, match="no ventilated lungs"):
            segmenter(scan)


@pytest.mark.parametrize("name", [CARD, WEIGHTS, GRAPH])
def test_a_damaged_model(refusal, tmp_path, sample_file, name):
    model = shutil.copytree(BUNDLED, tmp_path / "model")
    content = bytearray((model / name).read_bytes())
    content[-9] ^= 0x80
    for damaged in (content, content[: len(content) // 2]):
        (model / name).write_bytes(damaged)
        assert f"{name} is damaged" in refusal(sample_file, "--model", model)
    (model / name).unlink()
    assert name in refusal(sample_file, "--model", model)


def test_a_model_from_a_later_release(refusal, tmp_path, sample_file):
    (tmp_path / CARD).write_text(json.dumps({"format_version": 3}))
    assert "Upgrade" in refusal(sample_file, "--model", tmp_path)


def test_an_input_is_never_overwritten(refused, tmp_path, sample_file):
    scan, other = (shutil.copy(sample_file, tmp_path / name) for name in ("a.nii.gz", "b.nii.gz"))
    os.link(scan, tmp_path / "link.nii.gz")
    for output in (scan, tmp_path / "link.nii.gz", tmp_path):
        assert "is an input" in refused("segment", scan, "-o", output, "--overwrite")
    assert "is an input" in refused("segment", scan, other, "-o", tmp_path)


def test_unusable_outputs(refused, tmp_path, sample_file):
    assert "NIfTI" in refused("segment", sample_file, "-o", tmp_path / "mask.png")
    assert "folder" in refused("segment", sample_file, sample_file, "-o", tmp_path / "mask.nii")
    (tmp_path / "file").touch()
    assert "Cannot write" in refused("segment", sample_file, "-o", tmp_path / "file" / "mask.nii")


def test_a_full_disk_keeps_the_earlier_mask(run, refused, tmp_path, sample_file, monkeypatch):
    def half_written(volume, path, *_):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run("segment", sample_file, "-o", tmp_path / "mask.nii")
    monkeypatch.setattr(nifti, "write", half_written)
    assert "No space left" in refused("segment", sample_file, "-o", tmp_path / "mask.nii")
