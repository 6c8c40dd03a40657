"""`xelungseg measure`."""

from __future__ import annotations

import json
import sys
from argparse import Namespace

from xelungseg.measurement import measure


def run(options: Namespace) -> int:
    told = {name: getattr(options, name) for name in ("spacing", "axes", "series")}
    result = measure(options.scan, options.mask, options.recipe, **told)
    if options.report:
        result.report(options.report, options.proton, options.reader, options.model)
    if options.json:
        print(json.dumps(result.summary()))
    else:
        print(f"Recipe {result.recipe}")
        for name, *values in [["", "Both", "Left", "Right"], *result.measures.rows()]:
            print((f"{name:12}" + "".join(f"{value:>8}" for value in values)).rstrip())
    for finding in result.findings:
        print(f"Note: {finding.message}", file=sys.stderr)
    return 0
