"""`xelungseg compare`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import closing

from xelungseg.cli.progress import Progress
from xelungseg.cli.table import markdown, write_csv
from xelungseg.imaging import atomic
from xelungseg.learning import comparison_report as report
from xelungseg.learning.comparison import compare


def run(options: Namespace) -> int:
    folder = options.output
    settings = {name: getattr(options, name) for name in ("steps", "subjects", "seed")}
    with closing(Progress()) as progress:
        rows = compare(
            options.shapes, options.real, folder, settings, options.device, progress.named
        )
    data, parts = report.grouped(rows), []
    for name, groups in data.items():
        tables = report.dice_table(groups), report.gain_table(groups)
        parts += [f"## {name.capitalize()} scans", *map(markdown, tables)]
    text = "\n\n".join([*parts, "## The shape prior", markdown(report.prior_table(folder))])
    write_csv(folder / "scores.csv", list(rows[0]), rows)
    with atomic.staged(folder / "table.md") as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")
    report.write_figure(folder / "figure.png", data)
    print(f"{text}\n\nWrote table.md, figure.png and scores.csv in {folder}")
    return 0
