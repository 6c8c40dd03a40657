"""What Slicer can ask of its worker about a study."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from xelungseg.imaging import files
from xelungseg.imaging.volume import Volume
from xelungseg.study.folder import UNREVIEWED, Study

Result = dict[str, Any]


def _listing(folder: str) -> Result:
    rows = [
        [case.id, case.record["subject"], case.status, len(case.record["findings"])]
        for case in Study.open(Path(folder)).cases()
    ]
    return {"rows": rows}


def review(folder: str, case: str, sides: Volume, reader: str, rejected: bool) -> Result:
    Study.open(Path(folder)).case(case).review(sides, reader, rejected)
    return {}


def open_case(folder: str, case: str | None, passed: list[str]) -> Result:
    """The named case, or else the most doubtful unreviewed one that has not been `passed` over."""
    result = _listing(folder)
    waiting = (row[0] for row in result["rows"] if row[2] == UNREVIEWED and row[0] not in passed)
    if not (case := case or next(waiting, None)):
        return result
    stored = Study.open(Path(folder)).case(case)
    paths = {name: stored.file(name) for name in ("scan", "automatic", "uncertain", "proton")}
    if not paths["proton"].exists():
        del paths["proton"]
    volumes = {name: files.read(path) for name, path in paths.items()}
    return (
        result
        | volumes
        | {"sides": files.read(stored.mask_file), "case": case, "record": stored.record}
    )
