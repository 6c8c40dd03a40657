"""`xelungseg segment` over many scans."""

from __future__ import annotations

import hashlib
import json
import os
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from xelungseg import __version__
from xelungseg.cli.discovery import Entry, entries
from xelungseg.cli.segment import Job, Row
from xelungseg.cli.table import write_csv
from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import atomic, files, profiles

TABLE, DONE = "segmentations.csv", ".done"
COLUMNS = ("scan", "mask", "volume_l", "left_l", "right_l", "findings", "model", "error")
MORE_COLUMNS = ("subject", "status", "recipe", "vdp_percent", "snr", "case")
SETTINGS = ("labels", "profile", "spacing", "axes", "series", "picture", "study")
MOST_THREADS = 4


def run(options: Namespace) -> int:
    folder = options.output
    if files.names_a_mask_file(folder) or folder.is_file():
        raise XeLungSegError(
            f"Several scans need a folder for their masks, not {folder}. Name a folder."
        )
    suffix = profiles.SUFFIXES[options.profile][0] if options.profile else None
    cohort = entries(options.scans, folder, suffix)
    atomic.protect_inputs([*(e.mask for e in cohort), folder / TABLE], (e.scan for e in cohort))
    job = Job(options)
    # One scan's reading and writing overlaps another's network pass.
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS))
    try:
        results = pool.map(lambda entry: _row(job, entry), cohort)
        # Its own copy of the stream, because reading a file with ITK borrows standard error.
        with os.fdopen(os.dup(2), "w") as screen:
            rows = list(tqdm(results, total=len(cohort), unit="scan", disable=None, file=screen))
    finally:
        pool.shutdown(cancel_futures=True)
    texts = [row | {"findings": " ".join(f["message"] for f in row["findings"])} for row in rows]
    write_csv(folder / TABLE, COLUMNS + MORE_COLUMNS, texts)
    errors = [row["error"] for row in rows if "error" in row]
    if options.json:
        print(json.dumps({"table": str(folder / TABLE), "scans": rows}))
    else:
        masks, noted = (sum(bool(row.get(key)) for row in rows) for key in ("mask", "findings"))
        print(f"{folder / TABLE}: {masks} masks, {noted} with findings")
    if errors:
        raise XeLungSegError(
            f"{len(errors)} of {len(rows)} scans failed; {TABLE} lists them. First: {errors[0]}"
        )
    return 0


def _row(job: Job, entry: Entry) -> Row:
    row: Row = {"scan": str(entry.scan), "subject": entry.subject, "findings": []}
    if entry.is_mask:
        return row | {"status": "skipped: named as a mask"}
    try:
        return row | _done_once(job, entry) | {"scan": str(entry.scan), "mask": str(entry.mask)}
    except XeLungSegError as error:
        return row | {"status": "failed", "error": str(error)}
    except Exception as error:  # Whatever one scan does, the others go on.
        return row | {"status": "failed", "error": f"{entry.scan} failed ({first_line(error)})."}


def _done_once(job: Job, entry: Entry) -> Row:
    """A note beside the masks holds each finished row, for as long as nothing has changed."""
    options = job.options
    name = os.fsencode(entry.mask.relative_to(options.output))
    note = options.output / DONE / f"{hashlib.sha256(name).hexdigest()[:24]}.json"
    if not options.overwrite:
        with suppress(OSError, ValueError, KeyError):
            noted = json.loads(note.read_bytes())
            if noted["state"] == _state(job, entry):
                return noted["row"]
    if options.overwrite or not files.may_hold_edits(entry.mask):
        row = job.segment(entry.scan, entry.mask, entry.subject) | {"status": "automatic"}
    else:
        row = job.measure_kept(entry.scan, entry.mask) | {"status": "corrected"}
    with atomic.staged(note) as temporary:
        temporary.write_text(json.dumps({"state": _state(job, entry), "row": row}), "utf-8")
    return row


def _parts(scan: Path) -> list[Path]:
    """The files that a scan is read from."""
    name, stem = scan.name.lower(), files.stem_of(scan) + "."
    if scan.is_dir():
        return sorted(scan.rglob("*"))
    if name.endswith((".hdr", ".hdr.gz", ".nhdr", ".mhd")):  # Its voxels lie in another file.
        return sorted(path for path in scan.parent.iterdir() if path.name.startswith(stem))
    if name.endswith(files.READ_SUFFIXES):
        return [scan]
    others = (*files.READ_SUFFIXES, ".csv", ".png")  # One DICOM file stands for its whole series.
    beside = (path for path in scan.parent.glob("[!.]*") if path.is_file())
    return sorted(path for path in beside if not path.name.lower().endswith(others))


def _state(job: Job, entry: Entry) -> str:
    def version(path: Path) -> Any:
        return [path.name, path.stat().st_size, path.stat().st_mtime_ns]

    outputs = [entry.mask, *([job.picture_of(entry.mask)] if job.options.picture else [])]
    settings = [getattr(job.options, name) for name in SETTINGS]
    state = [__version__, job.segmenter.model.name, job.recipe, job.study_identity, settings]
    return hashlib.sha256(
        ascii([state, *map(version, _parts(entry.scan) + outputs)]).encode()
    ).hexdigest()
