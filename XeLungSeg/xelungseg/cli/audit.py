"""`xelungseg audit`."""

from __future__ import annotations

from argparse import Namespace

from xelungseg.cli.table import write_csv
from xelungseg.errors import XeLungSegError
from xelungseg.study.folder import Study


def run(options: Namespace) -> int:
    rows = Study.open(options.study).audit()
    if options.output.suffix.lower() != ".csv":
        raise XeLungSegError(f"{options.output} is not named as a CSV file. End its name in .csv.")
    if not rows:
        raise XeLungSegError(f"{options.study} has no reviews yet. Review its cases in Slicer.")
    write_csv(options.output, list(rows[0]), rows)
    print(f"{options.output}: {len(rows)} review{'s' * (len(rows) > 1)}")
    return 0
