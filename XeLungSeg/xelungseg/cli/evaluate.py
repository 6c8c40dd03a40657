"""`xelungseg evaluate`."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from typing import Any

from tqdm import tqdm

from xelungseg.cli.table import number
from xelungseg.errors import XeLungSegError
from xelungseg.learning.cases import find_cases
from xelungseg.learning.evaluation import BASELINE, evaluate
from xelungseg.learning.intervals import verdict
from xelungseg.segmentation.segmenter import Segmenter
from xelungseg.ventilation import recipes

COLUMNS = {
    "Dice": ("dice", "mean_dice", 3),
    "Surface mm": ("surface_distance_mm", "mean_surface_distance_mm", 2),
    "Volume error %": ("volume_error_percent", "mean_absolute_volume_error_percent", 1),
    "VDP error": ("vdp_error_points", "mean_absolute_vdp_error_points", 2),
    "Defect recall": ("defect_recall", "mean_defect_recall", 2),
}
"""Heading: the key of a scan's score, the key of its mean, and the decimals shown."""
MEAN = "Mean (errors unsigned)"


def run(options: Namespace) -> int:
    cases = [
        case for case in find_cases(options.data) if case.is_held_back or not options.held_back
    ]
    if not cases:
        raise XeLungSegError(
            f"No subject in {options.data} is held back. Add subjects, or leave out --held-back."
        )
    segmenters = [Segmenter(model, options.device) for model in options.model or ["bundled"]]
    progress = tqdm(cases, unit="scan", disable=None, leave=False)
    models = [(each.model.name, each.predict) for each in segmenters]
    results = evaluate(progress, [*models, BASELINE])
    if segmenters[0].fallback:
        print(f"Note: {segmenters[0].fallback.message}", file=sys.stderr)
    is_pair = options.held_back and len(segmenters) == 2
    judged = {"verdict": verdict(results[0]["scans"], results[1]["scans"])} if is_pair else {}
    if options.json:
        print(json.dumps({"recipe": recipes.DEFAULT, "methods": results, **judged}))
    else:
        print("\n\n".join(map(_table, results)))
        print(f"\nVDP error is in points, under recipe {recipes.DEFAULT}.", *judged.values())
    return 0


def _table(result: dict[str, Any]) -> str:
    def cells(scores: dict[str, Any], which: int) -> list[str]:
        return [number(scores[str(column[which])], column[2]) for column in COLUMNS.values()]

    rows = [
        [result["name"], *COLUMNS],
        *([scan["scan"], *cells(scan, 0)] for scan in result["scans"]),
        [MEAN, *cells(result["summary"], 1)],
        ["Worst", f"{result['summary']['worst_dice']:.3f}"],
    ]
    first = max(len(row[0]) for row in rows)
    widths = [max(len(heading), 5) + 2 for heading in COLUMNS]
    return "\n".join(
        name.ljust(first) + "".join(map(str.rjust, rest, widths)) for name, *rest in rows
    )
