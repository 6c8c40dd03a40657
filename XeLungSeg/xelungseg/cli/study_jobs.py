"""What Slicer can ask of its worker about a study."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from xelungseg.imaging import files
from xelungseg.imaging.volume import Volume
from xelungseg.study.folder import UNREVIEWED, Study, check_mask

Result = dict[str, Any]


def list_study(folder: str) -> Result:
    study, rows = Study.open(Path(folder)), []
    for case in study.cases():
        subject, findings = case.record["subject"], len(case.record["findings"])
        rows.append([case.id, subject, case.status, findings, study.is_held_back(subject)])
    unfinished = study.unfinished_model()
    models = list(map(str, study.models()))
    return {"rows": rows, "models": models, "unfinished": unfinished and str(unfinished)}


def save_case(
    folder: str,
    scan: Volume,
    name: str,
    automatic: Volume,
    uncertain: Volume,
    record: dict[str, Any],
    sides: Volume,
    subject: str,
    reader: str,
    proton: Volume | None = None,
) -> Result:
    """Add a case of Slicer's scene, or one more review of it."""
    check_mask(sides, automatic)
    doubt = np.count_nonzero(uncertain.voxels) / np.count_nonzero(automatic.voxels)
    fields = {k: v for k, v in record.items() if k != "format_version"} | {"doubt": doubt}
    study = Study.open(Path(folder), create=True)
    scan = files.read(scan, name)
    case = study.store(scan, automatic, uncertain, fields, subject, proton, is_on_screen=True)
    case.review(sides, reader)
    return list_study(folder) | {"case": case.id}


def review(
    folder: str, case: str, sides: Volume, reader: str, rejected: bool, proton: Volume | None = None
) -> Result:
    stored = Study.open(Path(folder)).case(case)
    if proton:
        stored.keep_proton(proton, is_on_screen=True)
    stored.review(sides, reader, rejected)
    return list_study(folder)


def open_case(folder: str, case: str | None, passed: list[str], create: bool) -> Result:
    """The named case, or else the most doubtful unreviewed one that has not been `passed` over."""
    study = Study.open(Path(folder), create)
    result = list_study(folder)
    waiting = (row[0] for row in result["rows"] if row[2] == UNREVIEWED and row[0] not in passed)
    if not (case := case or next(waiting, None)):
        return result
    stored = study.case(case)
    paths: dict[str, Path | None] = {"sides": stored.mask_file, "proton": stored.proton}
    paths |= {name: stored.file(name) for name in ("scan", "automatic", "uncertain")}
    volumes = {name: files.read(path) for name, path in paths.items() if path}
    return result | volumes | {"case": case, "record": stored.record}
