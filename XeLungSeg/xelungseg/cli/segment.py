"""`xelungseg segment`."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from xelungseg.cli.table import write_csv
from xelungseg.errors import XeLungSegError
from xelungseg.imaging import atomic, files
from xelungseg.segmentation.segmenter import Segmenter

TABLE = "segmentations.csv"
COLUMNS = ("scan", "mask", "volume_l", "left_l", "right_l", "findings", "model", "error")


def run(options: Namespace) -> int:
    if len(options.scans) > 1 or options.output.is_dir():
        return _run_several(options)
    if not options.profile:
        files.suffix_of(options.output)
    segmenter = Segmenter(options.model, options.device)
    row = _segment(segmenter, options.scans[0], options.output, options)
    if options.json:
        print(json.dumps(row))
    else:
        size = "volume unknown" if row["volume_l"] is None else f"{row['volume_l']:.2f} L"
        if row["left_l"] is not None:
            size += f" (left {row['left_l']:.2f}, right {row['right_l']:.2f})"
        print(f"{row['mask']}: {size}")
    for finding in row["findings"]:
        print(f"Note: {finding['message']}", file=sys.stderr)
    return 0


def _segment(segmenter: Segmenter, scan: Path, mask: Path, options: Namespace) -> dict[str, Any]:
    result = segmenter(scan, spacing=options.spacing, axes=options.axes, series=options.series)
    result.save(mask, options.labels, options.overwrite, options.profile)
    return {"scan": str(scan), "mask": str(mask), **result.summary()}


def _run_several(options: Namespace) -> int:
    from tqdm import tqdm

    folder = options.output
    if folder.name.lower().endswith(files.SUFFIXES) or folder.is_file():
        raise XeLungSegError(
            f"Several scans need a folder for their masks, not {folder}. Name a folder."
        )
    masks = _mask_paths(options.scans, folder)
    atomic.protect_inputs([*masks.values(), folder / TABLE], options.scans)
    segmenter = Segmenter(options.model, options.device)
    rows = []
    for scan, mask in tqdm(masks.items(), unit="scan", disable=None):
        try:
            rows.append(_segment(segmenter, scan, mask, options))
        except XeLungSegError as error:
            rows.append({"scan": str(scan), "findings": [], "error": str(error)})
    write_csv(
        folder / TABLE,
        COLUMNS,
        [row | {"findings": " ".join(f["message"] for f in row["findings"])} for row in rows],
    )
    errors = [row["error"] for row in rows if "error" in row]
    if options.json:
        print(json.dumps({"table": str(folder / TABLE), "scans": rows}))
    else:
        noted = sum(bool(row["findings"]) for row in rows)
        print(f"{folder / TABLE}: {len(rows) - len(errors)} masks, {noted} with findings")
    if errors:
        raise XeLungSegError(
            f"{len(errors)} of {len(rows)} scans failed; {TABLE} lists them. First: {errors[0]}"
        )
    return 0


def _mask_paths(scans: list[Path], folder: Path) -> dict[Path, Path]:
    """Each mask is named as its scan, in the sub-folders that tell the scans apart."""
    full = {scan: Path(os.path.normpath(scan.absolute())) for scan in scans}
    root = os.path.commonpath([path.parent for path in full.values()])
    return {scan: folder / path.relative_to(root) for scan, path in full.items()}
