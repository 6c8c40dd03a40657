"""The scans of a cohort, and a name for each one's mask."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import files
from xelungseg.study.folder import Study

MASK_NAME = re.compile(r"(?<![a-z])masks?(?![a-z])|\.seg\.nrrd$", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    scan: Path
    mask: Path
    subject: str
    is_mask: bool
    """Whether it was found in a folder under a name that says that it is a mask."""


def entries(given: Sequence[Path], output: Path, suffix: str | None) -> list[Entry]:
    """Each mask is named as its scan, in the sub-folders that tell the scans apart."""
    found = {_full(scan): (scan, path) for path in given for scan in _scans(path, output)}
    if not found:
        raise XeLungSegError(f"{given[0]} holds no scans. Name image files or DICOM folders.")
    tops = [_full(path).parent if scan == path else _full(path) for scan, path in found.values()]
    root = os.path.commonpath(tops)

    def mask_of(full: Path, stem: str) -> Path:
        own = full.name.lower().endswith(files.SUFFIXES) and not suffix
        return output / full.relative_to(root).with_name(
            full.name if own else stem + (suffix or ".nii.gz")
        )

    short = {full: mask_of(full, files.stem_of(full)) for full in found}
    taken = Counter(str(mask).casefold() for mask in short.values())
    return [
        Entry(
            scan,
            short[full] if taken[str(short[full]).casefold()] == 1 else mask_of(full, full.name),
            _subject(full.relative_to(root), full),
            scan != path and bool(MASK_NAME.search(str(scan.relative_to(path)))),
        )
        for full, (scan, path) in found.items()
    ]


def _full(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _subject(relative: Path, full: Path) -> str:
    """The nearest `sub-<id>` in the path, or else the top folder or the file's name."""
    named = filter(None, map(files.subject_in, reversed(full.parts)))
    return next(named, files.stem_of(Path(relative.parts[0])))


def _scans(path: Path, output: Path) -> Iterator[Path]:
    """Image files, and each folder that directly holds DICOM files."""
    if not path.is_dir():
        yield path
        return
    from pydicom.misc import is_dicom

    seen = {output.resolve()}
    unreadable: list[OSError] = []
    for parent, folders, names in os.walk(path, onerror=unreadable.append, followlinks=True):
        here = Path(parent)
        seen.add(here.resolve())
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "."
            and (here / name).resolve() not in seen
            and not Study.exists(here / name)
        )
        visible = [here / name for name in sorted(names) if name[0] != "."]
        yield from (file for file in visible if file.name.lower().endswith(files.LISTED_SUFFIXES))
        others = (
            f for f in visible if f.name != "DICOMDIR" and os.access(f, os.R_OK) and f.is_file()
        )
        if any(map(is_dicom, others)):
            yield here
    yield from (Path(error.filename) for error in unreadable)
