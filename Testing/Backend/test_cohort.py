import csv
import signal
import subprocess
import sys
import time

import nibabel
import numpy as np
import pytest
from dicom_files import save, single_frames

from xelungseg.cli.main import main
from xelungseg.imaging import files


@pytest.fixture
def tree(tmp_path, slices):
    root = tmp_path / "scans"
    names = ["=cmd/xe.nii.gz", "sub-02/v1/xe.nii.gz", "sub-02/v2/xe.nii.gz", "c.nrrd", "mask.nii"]
    for number, name in enumerate(names):
        files.write(slices.with_voxels(np.roll(slices.voxels, number, axis=0)), root / name)
    save(single_frames(slices.with_voxels(slices.voxels // 2)), root / "d")
    (root / "broken.nii").write_bytes(b"not a scan")
    return root


def segment(tree, *more):
    assert main(list(map(str, ["segment", tree, "-o", tree / "out", *more]))) == 1
    with (tree / "out" / "segmentations.csv").open(encoding="utf-8") as stream:
        return {row["scan"].removeprefix(f"{tree}/"): row for row in csv.DictReader(stream)}


def test_a_tree_gets_a_row_for_everything_in_it(tree, slices_result):
    rows = segment(tree)
    assert {name: (row["subject"], row["status"][:7]) for name, row in rows.items()} == {
        "=cmd/xe.nii.gz": ("'=cmd", "automat"),
        "sub-02/v1/xe.nii.gz": ("sub-02", "automat"),
        "sub-02/v2/xe.nii.gz": ("sub-02", "automat"),
        "c.nrrd": ("c", "automat"),
        "d": ("d", "automat"),
        "mask.nii": ("mask", "skipped"),
        "broken.nii": ("broken", "failed"),
    }
    assert "damaged" in rows["broken.nii"]["error"]
    assert len({row["mask"] for row in rows.values()} - {""}) == 5
    assert rows["d"]["recipe"] == "threshold-60" and 20 < float(rows["d"]["vdp_percent"]) < 50
    assert float(rows["d"]["volume_l"]) == pytest.approx(slices_result.volume_l, rel=0.01)


def test_a_rerun_redoes_only_what_has_changed_and_measures_corrections(tree, slices):
    before = segment(tree)
    kept, redone, corrected = (tree / "out" / n for n in ("c.nrrd", "=cmd/xe.nii.gz", "d.nii.gz"))
    times = [path.stat().st_mtime_ns for path in (kept, redone)]
    files.write(slices.with_voxels(slices.voxels[::-1]), tree / "=cmd/xe.nii.gz")
    image = nibabel.load(corrected)
    voxels = np.asarray(image.dataobj).copy()
    voxels[:10, :10, :2] = 1
    nibabel.save(nibabel.Nifti1Image(voxels, None, image.header), corrected)
    content, after = corrected.read_bytes(), segment(tree)
    assert kept.stat().st_mtime_ns == times[0] and redone.stat().st_mtime_ns != times[1]
    assert corrected.read_bytes() == content and after["d"]["status"] == "corrected"
    added = float(after["d"]["volume_l"]) - float(before["d"]["volume_l"])
    assert added == pytest.approx(200 * slices.voxel_litres, abs=2e-4)
    assert after["c.nrrd"] == before["c.nrrd"]
    assert segment(tree, "--recipe", "k-means")["c.nrrd"]["recipe"] == "k-means"
    assert corrected.read_bytes() == content


def test_a_rerun_sees_a_change_anywhere_in_a_series_named_by_one_file(run, tmp_path, slices):
    named, other, *_ = sorted(save(single_frames(slices), tmp_path / "series").iterdir())
    (tmp_path / "out").mkdir()
    times = []
    for is_changed in (False, False, True):
        if is_changed:
            other.write_bytes(other.read_bytes()[:-2] + b"\x01\x00")
        run("segment", named, "-o", tmp_path / "out")
        times.append(next((tmp_path / "out").glob("*.nii.gz")).stat().st_mtime_ns)
    assert times[0] == times[1] != times[2]


def test_a_killed_run_ends_with_the_same_table(tree):
    unbroken = segment(tree)
    (tree / "out").rename(tree.parent / "first")
    command = [sys.executable, "-m", "xelungseg", "segment", tree, "-o", tree / "out"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not list(tree.glob("out/.done/*.json")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    assert not (tree / "out" / "segmentations.csv").exists()
    assert segment(tree) == unbroken


def test_scans_whose_masks_would_share_a_name(run, tmp_path, slices):
    for name in ("a.nii", "a.nii.gz"):
        files.write(slices, tmp_path / "in" / name)
    run("segment", tmp_path / "in", "-o", tmp_path / "out", "--for", "xipline")
    assert {path.name for path in tmp_path.glob("out/*.mat")} == {"a.nii.mat", "a.nii.gz.mat"}


def test_a_cohort_is_queued_under_pseudonyms(tree):
    rows = segment(tree, "--study", tree / "study")
    assert segment(tree, "--study", tree / "study") == rows
    cases = {row["case"] for row in rows.values()} - {""}
    assert len(cases) == 5 and cases == {path.name for path in tree.glob("study/cases/*")}
    text = "".join(path.read_text() for path in tree.rglob("record.json"))
    assert "sub-02" in text and "=cmd" not in text and "anon-" in text


def test_linked_folders_are_followed_once(run, tmp_path, slices):
    files.write(slices, tmp_path / "elsewhere" / "a.nii")
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "loop").symlink_to(tmp_path / "in")
    assert "1 masks" in run("segment", tmp_path / "in", "-o", tmp_path / "out")
