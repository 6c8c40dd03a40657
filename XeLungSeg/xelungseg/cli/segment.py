"""`xelungseg segment`."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from xelungseg.imaging import files
from xelungseg.measurement import measure, proton_for
from xelungseg.segmentation.checks import check_placed
from xelungseg.segmentation.segmenter import Segmenter
from xelungseg.study.folder import Study
from xelungseg.ventilation import montage, recipes
from xelungseg.ventilation.measures import Measures, measures_of

Row = dict[str, Any]


def run(options: Namespace) -> int:
    is_tree = options.scans[0].is_dir() and not files.names_a_mask_file(options.output)
    if len(options.scans) > 1 or options.output.is_dir() or is_tree:
        from xelungseg.cli import cohort

        return cohort.run(options)
    if options.scans[0].exists() and not options.profile:
        files.suffix_of(options.output)
    [scan], mask = options.scans, options.output
    row = {
        "scan": str(scan),
        "mask": str(mask),
        **Job(options).segment(scan, mask, files.stem_of(scan)),
    }
    if options.json:
        print(json.dumps(row))
    else:
        size = "volume unknown" if row["volume_l"] is None else f"{row['volume_l']:.2f} L"
        if row["left_l"] is not None:
            size += f" (left {row['left_l']:.2f}, right {row['right_l']:.2f})"
        print(f"{mask}: {size}, VDP {row['vdp_percent']:.1f}% ({row['recipe']})")
    for finding in row["findings"]:
        print(f"Note: {finding['message']}", file=sys.stderr)
    return 0


class Job:
    """What the options ask for each scan."""

    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.recipe = recipes.find(options.recipe)
        self.segmenter = Segmenter(options.model, options.device)
        self.study = Study.open(options.study, create=True) if options.study else None
        self.study_identity = self.study and self.study.pseudonym("")
        self._told = {name: getattr(options, name) for name in ("spacing", "axes", "series")}

    def picture_of(self, mask: Path) -> Path:
        return mask.with_name(f"{mask.name}.png")

    def segment(self, scan: Path, mask: Path, subject: str) -> Row:
        options, result = self.options, self.segmenter(scan, **self._told)
        if self.study:
            check_placed(result.scan)
        known = result.scan.knows_spacing, result.has_sides
        row = result.summary() | _row(
            measures_of(result.scan, result.sides.voxels, self.recipe, *known)
        )
        result.save(mask, options.labels, options.overwrite, options.profile)
        if options.picture:
            montage.write_picture(
                result.scan, result.sides, result.has_sides, self.picture_of(mask)
            )
        if self.study:
            subject = subject if subject.startswith("sub-") else self.study.pseudonym(subject)
            row["case"] = self.study.add(result, subject, proton_for(result.scan, None)).id
        return row

    def measure_kept(self, scan: Path, mask: Path) -> Row:
        """The row of a mask that someone has corrected."""
        result = measure(scan, mask, self.options.recipe, **self._told)
        measures = result.measures
        if self.options.picture:
            has_sides = bool(measures.left or measures.right)
            montage.write_picture(result.scan, result.sides, has_sides, self.picture_of(mask))
        regions = {"volume_l": measures.both, "left_l": measures.left, "right_l": measures.right}
        row = {name: _rounded(r.volume_l if r else None, 4) for name, r in regions.items()}
        return {**row, "findings": result.summary()["findings"], **_row(measures)}


def _row(measures: Measures) -> Row:
    vdp, snr = round(measures.vdp_percent, 3), _rounded(measures.snr, 1)
    return {"recipe": measures.recipe, "vdp_percent": vdp, "snr": snr}


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
