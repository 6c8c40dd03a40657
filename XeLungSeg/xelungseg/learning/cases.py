"""Scans with reference masks: a study's reviewed cases, or `images/` and `masks/`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import files
from xelungseg.imaging.masks import read_mask
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import Volume
from xelungseg.segmentation.checks import check_placed, check_scan
from xelungseg.simulation.shapes import is_held_back
from xelungseg.study.folder import Study


@dataclass(frozen=True)
class Case:
    name: str
    image: Path
    mask: Path
    subject: str
    is_held_back: bool
    proton: Path | None = None

    def read(self) -> tuple[Scan, Volume]:
        scan = files.read(self.image)
        check_scan(scan)
        check_placed(scan)
        return scan, read_mask(self.mask, scan)


def has_cases(folder: Path) -> bool:
    return Study.exists(folder) or (folder / "images").is_dir() or (folder / "masks").is_dir()


def find_cases(folder: Path, reviews: Mapping[str, str] | None = None) -> list[Case]:
    """`reviews` gives a study as it once was: the review to take of each case that it had then."""
    if Study.exists(folder):
        study = Study.open(folder)
        return _reviewed(study, study.accepted_reviews() if reviews is None else reviews)
    images, masks, protons = (_by_name(folder / part) for part in ("images", "masks", "protons"))
    for name in sorted(images.keys() ^ masks.keys()):
        path, lacking = (images[name], "masks") if name in images else (masks[name], "images")
        raise XeLungSegError(
            f"{path} has no file of its name in {folder / lacking}. Add or remove one."
        )
    if not images:
        raise XeLungSegError(
            f"No cases in {folder}. It needs images/ and masks/ that hold files of the same names."
        )
    cases = []
    for name, image in images.items():
        subject = files.subject_in(image.name) or name
        held_back = is_held_back(subject)
        cases.append(Case(name, image, masks[name], subject, held_back, protons.get(name)))
    return cases


def _reviewed(study: Study, reviews: Mapping[str, str]) -> list[Case]:
    cases = []
    for case in sorted(study.cases(), key=lambda case: case.id):
        if case.id in reviews:
            subject, mask = case.record["subject"].casefold(), case.mask_of(reviews[case.id])
            held_back = study.is_held_back(subject)
            cases.append(Case(case.id, case.file("scan"), mask, subject, held_back, case.proton))
    if not cases:
        raise XeLungSegError(f"{study.folder} has no accepted case. Review its cases first.")
    return cases


def _by_name(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in files.images_in(folder):
        name = path.relative_to(folder).with_name(files.stem_of(path)).as_posix()
        if found.setdefault(name, path) != path:
            raise XeLungSegError(f"{path} and {found[name]} have the same name. Keep one of them.")
    return found
