"""The one-page report."""

from __future__ import annotations

import textwrap
import warnings
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from xelungseg import __version__
from xelungseg.errors import XeLungSegError
from xelungseg.imaging import atomic
from xelungseg.imaging.volume import Volume
from xelungseg.ventilation.measures import HISTOGRAM_BARS, Measures
from xelungseg.ventilation.montage import Montage, sheet
from xelungseg.ventilation.recipes import COLOURS

A4_INCHES = (8.27, 11.69)
LEFT, WIDTH = 0.06, 0.88
PICTURES_TOP, PICTURES_BOTTOM = 0.875, 0.36
COLUMNS = 5
LETTER_BOX = {"color": "black", "pad": 0.5}
"""A 1H scan can be white behind the R and the L."""


@dataclass(frozen=True)
class Heading:
    scan: str
    mask: str
    model: str
    reader: str = ""
    findings: list[str] = field(default_factory=list)


def write_report(
    path: Path,
    heading: Heading,
    scan: Volume,
    sides: Volume,
    proton: Volume | None,
    measures: Measures,
) -> None:
    if path.suffix.lower() != ".pdf":
        raise XeLungSegError(f"{path} is not named as a PDF. End its name in .pdf.")
    page = Figure(A4_INCHES)
    _text(page, LEFT, 0.965, "Hyperpolarized gas ventilation", 15, weight="bold")
    _text(page, LEFT + WIDTH, 0.962, date.today().isoformat(), 9, ha="right")
    reader = heading.reader or "not recorded"
    lines = [
        f"Scan: {heading.scan}",
        f"Mask: {heading.mask}",
        f"Model: {heading.model}",
        f"Reader: {reader}",
    ]
    _text(page, LEFT, 0.94, "\n".join(map(_shortened, lines)), 8.5)
    _pictures(page, scan, sides, proton, measures)
    _table(page, measures)
    _histogram(page, measures)
    _text(page, LEFT, 0.15, "Findings of the automatic checks", 9, weight="bold")
    findings = [
        textwrap.fill(f"• {text}", 150, subsequent_indent="   ") for text in heading.findings
    ]
    _text(page, LEFT, 0.134, "\n".join(findings) or "None.", 7 if len(findings) > 4 else 7.5)
    notice = f"XeLungSeg {__version__}. Research software, not a medical device."
    _text(page, LEFT, 0.03, f"{notice} VDP is comparable only within one recipe.", 7, color="0.35")
    with atomic.staged(path) as temporary, warnings.catch_warnings(action="ignore"):
        page.savefig(temporary, format="pdf", dpi=250)


def _text(page: Figure, x: float, y: float, text: str, size: float, **style: str) -> None:
    """Users' text stays text: a dollar sign does not start a formula."""
    page.text(x, y, text, size=size, va="top", linespacing=1.35, parse_math=False, **style)  # type: ignore[arg-type]


def _shortened(line: str) -> str:
    line = " ".join(line.encode(errors="replace").decode().split())
    return line if len(line) <= 110 else f"{line[:25]}…{line[-84:]}"


def _pictures(
    page: Figure, scan: Volume, sides: Volume, proton: Volume | None, measures: Measures
) -> None:
    rows = 1 if proton else 2
    montage = Montage.of(sides, bool(measures.left or measures.right), rows * COLUMNS)
    strips = {"Gas, with the outline": montage.outlined(scan)}
    if proton:
        from xelungseg.imaging import itk

        proton = itk.resample(proton, scan)
        strips["1H, with the outline"] = montage.outlined(proton)
    strips[_shortened(f"Ventilation bins, {measures.recipe}")] = montage.coloured(
        measures.bins, proton
    )
    height = (PICTURES_TOP - PICTURES_BOTTOM) / len(strips)
    for number, (title, tiles) in enumerate(strips.items()):
        top = PICTURES_TOP - number * height
        _text(page, LEFT, top - 0.004, title, 9, weight="bold")
        axes = page.add_axes((LEFT, top - height + 0.004, WIDTH, height - 0.024), anchor="NW")
        axes.imshow(sheet(tiles, min(len(tiles), COLUMNS)), interpolation="none")
        axes.set_axis_off()
        for x, letter, side in zip(
            (4, tiles.shape[2] - 4), montage.edges, ("left", "right"), strict=True
        ):
            axes.text(x, 4, letter, color="white", size=7, va="top", ha=side, bbox=LETTER_BOX)


def _table(page: Figure, measures: Measures) -> None:
    _text(page, LEFT, 0.355, _shortened(f"Measures, {measures.recipe}")[:48], 9, weight="bold")
    axes = page.add_axes((LEFT, 0.168, 0.42, 0.168))
    axes.set_axis_off()
    cells = [["", "Both", "Left", "Right"], *measures.rows()]
    table = axes.table(cells, bbox=(0, 0, 1, 1), colWidths=[1.5, 1, 1, 1], edges="horizontal")  # type: ignore[arg-type]
    table.auto_set_font_size(False)
    for (row, column), cell in table.get_celld().items():
        cell.set(linewidth=0.3, edgecolor="0.7")
        weight = "bold" if row < 3 else "normal"
        cell.set_text_props(size=8, weight=weight, ha="right" if column else "left")


def _histogram(page: Figure, measures: Measures) -> None:
    _text(page, 0.54, 0.355, "Signal in the mask", 9, weight="bold")
    axes = page.add_axes((0.6, 0.2, 0.34, 0.135))
    step = measures.reach / HISTOGRAM_BARS
    starts = step * np.arange(HISTOGRAM_BARS)
    axes.bar(starts, measures.histogram, step, align="edge", color=measures.bar_colours())
    for edge in measures.edges:
        axes.axvline(edge, ymax=0.85, color="0.3", linewidth=0.4, linestyle=":")
    for number, colour in enumerate(COLOURS):
        axes.bar(0, 0, color=colour, label=f"Bin {number + 1}" if number else "Defect")
    axes.legend(
        fontsize=5.5,
        frameon=False,
        handlelength=1,
        ncols=6,
        columnspacing=0.8,
        handletextpad=0.3,
        loc="upper center",
    )
    axes.set(xlim=(0, measures.reach), ylim=(0, 1.2 * max(measures.histogram)))
    axes.set_xlabel("Normalised signal", size=7.5)
    axes.set_ylabel("% of the mask", size=7.5)
    axes.tick_params(labelsize=7)
    axes.spines[["top", "right"]].set_visible(False)
