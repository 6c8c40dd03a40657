"""`xelungseg stress`."""

from __future__ import annotations

import json
from argparse import Namespace
from itertools import chain
from typing import Any

from tqdm import tqdm

from xelungseg.cli.table import markdown, number
from xelungseg.learning.stress import TOLERATED, stress, visits_in
from xelungseg.segmentation.segmenter import Segmenter

COLUMNS = {
    "Scans": ("scans", 0),
    "Dice": ("mean_dice", 3),
    "Cost": ("mean_cost", 3),
    "With a finding": ("with_finding", 0),
    "Refused": ("refused", 0),
    f"Cost over {TOLERATED}": ("costly", 0),
    "Of those, with no finding": ("costly_without_finding", 0),
}


def run(options: Namespace) -> int:
    segmenter = Segmenter(options.model, options.device)
    # Each folder's first scan is taken now, so that a wrong folder is refused at once.
    folders = [chain([next(visits)], visits) for visits in map(visits_in, options.data)]
    tables: list[dict[str, Any]] = [
        {"data": str(path), "rows": stress(tqdm(visits, unit="scan", disable=None), segmenter)}
        for path, visits in zip(options.data, folders, strict=True)
    ]
    if options.json:
        print(json.dumps({"model": segmenter.model.name, "tables": tables}))
        return 0
    for path, table in zip(options.data, tables, strict=True):
        rows = [
            [row["condition"], *(number(row[key], decimals) for key, decimals in COLUMNS.values())]
            for row in table["rows"]
        ]
        print(f"{path}\n\n{markdown([['Condition', *COLUMNS], *rows])}\n")
    return 0
