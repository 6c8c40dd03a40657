import json

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import compressed, enhanced, item, save, single_frames
from hypothesis import given, settings
from pydicom import dcmread
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import ImplicitVRLittleEndian, RLELossless, generate_uid
from scipy import io
from test_geometry import volumes

from xelungseg import XeLungSegError
from xelungseg.imaging import files, itk
from xelungseg.imaging.masks import read_mask


def assert_same(scan, volume):
    turned = scan.in_order_of(volume.affine)
    assert np.allclose(turned.affine, volume.affine, atol=1e-2)
    assert np.array_equal(turned.voxels, volume.voxels)


@settings(max_examples=15)
@given(volume=volumes())
def test_any_grid_is_read_as_itk_reads_it(tmp_path_factory, volume):
    folder = save(single_frames(volume), tmp_path_factory.mktemp("dicom"))
    scan = files.read(folder)
    assert_same(scan, volume)
    assert np.array_equal(scan.voxels, volume.voxels)
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    assert_same(scan, itk.to_volume(sitk.ReadImage(names)))


@pytest.mark.parametrize("philips", [False, True])
def test_slopes_that_vary_by_slice(tmp_path, slices, philips):
    frames = single_frames(slices, slopes=(1, 0.25), philips=philips)
    assert_same(files.read(save(frames, tmp_path, ImplicitVRLittleEndian)), slices)


@pytest.mark.parametrize("is_enhanced", [False, True])
@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
def test_compressed_frames(tmp_path, slices, compressor, is_enhanced):
    frames = single_frames(slices, slopes=(1, 0.25))
    datasets = [enhanced(frames)] if is_enhanced else frames
    [syntax] = {compressed(each, compressor, tmp_path / "frame.dcm") for each in datasets}
    assert_same(files.read(save(datasets, tmp_path / "series", syntax)), slices)


def test_run_length_frames(tmp_path, slices):
    for path in save(single_frames(slices), tmp_path).iterdir():
        file = dcmread(path)
        file.compress(RLELossless)
        file.save_as(path)
    assert_same(files.read(tmp_path), slices)


@pytest.mark.parametrize("kept", [0.01, 0.5])
@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
def test_a_compressed_frame_that_is_cut_short(tmp_path, slices, compressor, kept):
    frames = single_frames(slices)
    [syntax] = {compressed(each, compressor, tmp_path / "frame.dcm") for each in frames}
    [whole] = generate_frames(frames[3].PixelData, number_of_frames=1)
    frames[3].PixelData = encapsulate([whole[: int(kept * len(whole))]])
    with pytest.raises(XeLungSegError, match="truncated or damaged"):
        files.read(save(frames, tmp_path / "series", syntax))


def test_a_real_world_folder(run, tmp_path, slices, slices_result, sample):
    """Gas and 1H, each slice with its own UIDs, among phase images, copies and stray files."""
    proton = sample.proton.crop([slice(0, 128), slice(0, 128), slice(30, 50)])
    gas, other = single_frames(slices), single_frames(proton, 3, "1H")
    phase = single_frames(
        slices.with_voxels(0 * slices.voxels), ImageType=["ORIGINAL", "PRIMARY", "P"]
    )
    for frame in gas + other + phase:
        frame.SeriesInstanceUID = frame.StudyInstanceUID = generate_uid()
    report = item(SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11", SOPInstanceUID=generate_uid())
    folder = save([*gas, *other, *phase, gas[3], report], tmp_path / "visite é 1")
    for name, content in (("notes.txt", b"hello"), (".DS_Store", bytes(400)), ("empty", b"")):
        (folder / name).write_bytes(content)
    scan = files.read(folder)
    assert_same(scan, slices)
    assert_same(scan.read_proton(), proton)
    row = json.loads(run("segment", folder, "-o", tmp_path / "mask.nii.gz", "--json"))
    assert row["volume_l"] == pytest.approx(slices_result.volume_l, rel=1e-3)
    assert_same(files.read(tmp_path / "mask.nii.gz"), slices_result.mask())


def test_one_file_stands_for_its_series(tmp_path, slices):
    folder = save(single_frames(slices), tmp_path)
    assert_same(files.read(next(folder.iterdir())), slices)


def test_enhanced_frames_in_any_order(tmp_path, slices):
    folder = save([enhanced(single_frames(slices, slopes=(1, 0.25)))], tmp_path)
    for path in (folder, *folder.iterdir()):
        assert_same(files.read(path), slices)


@pytest.mark.parametrize("form", ["series", "one series", "stacks"])
def test_a_repeated_acquisition_lists_the_choices(tmp_path, slices, form):
    other = slices.with_voxels(slices.voxels[::-1])
    first, second = single_frames(slices), single_frames(other, 6 if form == "series" else 5)
    if form == "one series":
        for frame in second:
            frame.SeriesInstanceUID = first[0].SeriesInstanceUID
            frame.InstanceNumber += 16
    save([enhanced(first, second)] if form == "stacks" else first + second, tmp_path)
    keys = ("5", "6") if form == "series" else ("5.1", "5.2")
    with pytest.raises(XeLungSegError, match=rf"{keys[0]} \(129Xe.*{keys[1]} \(.*--series"):
        files.read(tmp_path)
    for key, expected in zip(keys, (slices, other), strict=True):
        assert_same(files.read(tmp_path, series=key), expected)


def test_a_missing_slice_is_named(refused, tmp_path, slices):
    frames = single_frames(slices)
    folder = save(frames[:6] + frames[7:], tmp_path / "scan")
    line = refused("segment", folder, "-o", tmp_path / "mask.nii")
    assert "lacks a slice: its slices 6 and 7" in line and "25 mm apart" in line


@pytest.mark.parametrize("kept", [200, 700, -100])
def test_a_truncated_end_slice_is_not_passed_over(refused, tmp_path, slices, kept):
    frames = single_frames(slices)
    [path] = save(frames[:1], tmp_path / "scan").iterdir()
    path.rename(path.with_name("cut")).write_bytes(path.with_name("cut").read_bytes()[:kept])
    folder = save(frames[1:], path.parent)
    assert "cut cannot be read" in refused("segment", folder, "-o", tmp_path / "mask.nii")


def test_frames_without_spacing_give_no_litres(segmenter, tmp_path, slices):
    frames = single_frames(slices)
    file = frames[0]
    file.NumberOfFrames, file.PixelData = len(frames), b"".join(f.PixelData for f in frames)
    result = segmenter(save([file], tmp_path))
    assert result.volume_l is None and result.findings[0].code == "no-voxel-size"


def test_a_ct_series_is_refused(tmp_path, slices):
    with pytest.raises(XeLungSegError, match="is a CT scan"):
        files.read(save(single_frames(slices, Modality="CT"), tmp_path))


def test_xipline_gets_rows_columns_and_instance_order(run, tmp_path, slices, slices_result):
    frames, order = single_frames(slices), [*range(0, 16, 2), *range(1, 16, 2)]
    for number, k in enumerate(order):
        frames[k].InstanceNumber = number + 1
    folder = save(frames, tmp_path / "scan")
    run("segment", folder, "-o", tmp_path / "mask.mat", "--for", "xipline")
    expected = slices_result.mask().voxels
    stored = io.loadmat(tmp_path / "mask.mat")
    assert [name for name in stored if name[0] != "_"] == ["labels"]
    assert np.array_equal(stored["labels"], np.dstack([expected[:, :, k].T for k in order]))
    assert np.array_equal(read_mask(tmp_path / "mask.mat", files.read(folder)).voxels, expected)
