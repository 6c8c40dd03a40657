import csv
import errno
import gzip
import json
import os
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pytest
from dicom_files import save, single_frames

from xelungseg import XeLungSegError
from xelungseg.imaging import files, nifti
from xelungseg.imaging.volume import Volume
from xelungseg.learning.cases import find_cases
from xelungseg.study.folder import Study


@pytest.fixture
def study(tmp_path):
    return Study.open(tmp_path / "study", create=True)


@pytest.fixture
def case(study, slices_result):
    return study.add(slices_result, "sub-01")


def edited(sides, count=10):
    voxels = sides.voxels.copy()
    voxels[:count, :10, 0] = 1
    return sides.with_voxels(voxels)


def test_a_1h_scan_that_comes_later_or_moves_is_kept(study, case, slices_result, sample):
    shifted = sample.proton.affine + 5 * np.eye(4, k=3)
    for proton in (sample.proton, None, Volume(sample.proton.voxels, shifted), sample.proton):
        study.add(slices_result, "sub-01", proton)
    first, second = map(files.read, sorted(case.folder.rglob("proton.nii.gz")))
    assert np.allclose(first.affine, sample.proton.affine) and np.allclose(second.affine, shifted)
    case.review(slices_result.sides, "A")
    assert find_cases(study.folder)[0].proton == second.path
    assert np.array_equal(second.voxels, sample.proton.voxels)
    for _ in range(2):
        case.keep_proton(sample.proton, is_on_screen=True)
    assert len(case.protons()) == 3 and files.read(case.proton).shares_grid_with(sample.proton)


def test_every_review_is_kept_and_logged(run, tmp_path, study, case, slices, slices_result):
    sides = slices_result.sides
    assert case.status == "unreviewed"
    case.review(sides, "=A")
    case.review(edited(sides).in_ras_order(), "B")
    assert np.array_equal(files.read(case.mask_file).voxels, edited(sides).voxels)
    assert np.array_equal(files.read(case.folder / "reviews/0001/mask.nii.gz").voxels, sides.voxels)
    run("audit", study.folder, "-o", tmp_path / "log.csv")
    first, second = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    assert [(r["reader"], r["decision"]) for r in (first, second)] == [
        ("'=A", "accepted"),
        ("B", "edited"),
    ]
    count, signal = np.count_nonzero(sides.voxels), slices.voxels[edited(sides).voxels > 0]
    assert float(second["dice_with_automatic_after"]) == pytest.approx(
        2 * count / (2 * count + 100)
    )
    assert float(second["vdp_percent_after"]) == pytest.approx(
        100 * np.mean(signal < 0.6 * signal.mean())
    )
    assert second["vdp_percent_before"] == first["vdp_percent_after"]


def test_readers_who_save_at_once_lose_nothing(case, slices_result):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: case.review(edited(slices_result.sides, n), str(n)), range(1, 7)))
    assert sorted(review["reader"] for review in case.reviews()) == list("123456")


def test_a_full_disk_or_a_kill_leaves_the_last_review(monkeypatch, case, slices_result):
    def full(volume, path, *_):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    case.review(edited(slices_result.sides), "A")
    (case.folder / "reviews" / ".partial-killed").mkdir()
    monkeypatch.setattr(nifti, "write", full)
    with pytest.raises(XeLungSegError, match="No space left"):
        case.review(slices_result.sides, "B")
    assert [review["reader"] for review in case.reviews()] == ["A"]
    assert np.array_equal(files.read(case.mask_file).voxels, edited(slices_result.sides).voxels)


def test_a_new_subject_never_moves_an_old_one(study):
    first = {name: study.is_held_back(name) for name in "mnopqrstuv"}
    for name in "abcdefg":
        study.is_held_back(name)
    assert sum(first.values()) == 2
    assert {name: Study.open(study.folder).is_held_back(name.upper()) for name in first} == first


def test_reviewed_cases_are_the_training_cases(run, study, case, segmenter, slices, slices_result):
    others = [
        study.add(segmenter(slices.with_voxels(slices.voxels // n)), f"s{n}") for n in (2, 3, 4)
    ]
    with pytest.raises(XeLungSegError, match="no accepted case"):
        find_cases(study.folder)
    case.review(edited(slices_result.sides), "A")
    others[0].review(slices_result.sides, "A", rejected=True)
    others[1].review(slices_result.sides, "A")
    found = {each.subject: each.is_held_back for each in find_cases(study.folder)}
    assert found == {"sub-01": False, "s3": True}
    assert len(json.loads(run("evaluate", study.folder, "--json"))["methods"][0]["scans"]) == 2


def test_the_most_doubtful_case_comes_first(study, case, segmenter, slices):
    cut = study.add(segmenter(slices.crop([slice(0, 56), slice(0, 70), slice(0, 16)])), "cut")
    assert [each.id for each in study.cases()] == [cut.id, case.id]


def test_copies_hold_no_identity(run, tmp_path, slices, slices_result):
    image = nibabel.Nifti1Image(slices.voxels * 2, slices.affine)
    image.header["descrip"] = image.header["db_name"] = b"Simulated^Sample"
    nibabel.save(image, tmp_path / "ID0042.nii")
    folder = save(single_frames(slices) + single_frames(slices, 2, "1H"), tmp_path / "ID0042")
    slices_result.save(tmp_path / "mask.nrrd")
    for scan in (tmp_path / "ID0042.nii", folder):
        run("add", tmp_path / "study", scan, tmp_path / "mask.nrrd", "--subject", "s1")
    paths = [path for path in (tmp_path / "study").rglob("*") if path.is_file()]
    assert [path.name for path in paths].count("proton.nii.gz") == 1
    for path in paths:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not any(word in content for word in (b"Simulated", b"ID0042", b"19700101"))


def test_what_is_refused_when_added(refused, tmp_path, study, case, slices, slices_result):
    def refusal(mask, subject="sub-01", folder=study.folder):
        files.write(mask, tmp_path / "mask.nii")
        return refused(
            "add", folder, tmp_path / "scan.nii", tmp_path / "mask.nii", "--subject", subject
        )

    files.write(slices.in_ras_order(), tmp_path / "scan.nii")
    mask = slices_result.mask()
    assert "empty mask" in refusal(mask.with_voxels(0 * mask.voxels))
    assert "not on the grid" in refusal(mask.pad([1, 0, 0]))
    for axis in range(3):
        assert "may be flipped" in refusal(mask.with_voxels(np.flip(mask.voxels, axis)))
    assert "as subject sub-01" in refusal(mask, "sub-02")
    assert "is not a study" in refusal(mask, folder=tmp_path)


def test_a_review_with_swapped_sides_is_refused_at_once(case, slices_result):
    sides = slices_result.sides
    with pytest.raises(XeLungSegError, match="left lung lies on the right"):
        case.review(sides.with_voxels((3 - sides.voxels) % 3), "A")
    assert case.status == "unreviewed"


def test_a_study_from_a_later_release(study):
    (study.folder / "study" / "record.json").write_text('{"format_version": 2}')
    with pytest.raises(XeLungSegError, match="newer release"):
        Study.open(study.folder)
