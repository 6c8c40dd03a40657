"""The comparison's table and figure."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from xelungseg.imaging import atomic
from xelungseg.learning.comparison import ARMS, ITS_TWIN, RESEEDED
from xelungseg.learning.intervals import Scores, mean_dice
from xelungseg.segmentation.model import CARD

GROUPS: dict[str, Callable[[dict[str, Any]], bool]] = {
    "All": lambda row: True,
    "VDP under 15": lambda row: row["vdp_percent"] < 15,
    "VDP 15 to 30": lambda row: 15 <= row["vdp_percent"] < 30,
    "VDP from 30": lambda row: row["vdp_percent"] >= 30,
    "SNR under 10": lambda row: row["snr"] is not None and row["snr"] < 10,
    "SNR from 10": lambda row: row["snr"] is not None and row["snr"] >= 10,
}
BEFORE = dict(zip(list(ARMS)[1:], ARMS, strict=False)) | {RESEEDED: ITS_TWIN}
"""The arm that each one differs from in one thing."""

Grouped = dict[str, dict[str, Scores]]


def grouped(rows: Scores) -> dict[str, Grouped]:
    """By kind of data, by group and by arm. A group without scans is left out."""
    found: dict[str, Grouped] = {}
    for group, holds in GROUPS.items():
        for row in filter(holds, rows):
            arms = found.setdefault(row["data"], {}).setdefault(group, {})
            arms.setdefault(row["arm"], []).append(row)
    return found


def dice_table(groups: Grouped) -> list[list[str]]:
    counts = [str(mean_dice(arms[ITS_TWIN]).subjects) for arms in groups.values()]
    rows = [[arm, *(mean_dice(arms[arm]).text() for arms in groups.values())] for arm in ARMS]
    return [["Dice", *groups], ["Subjects", *counts], *rows]


def gain_table(groups: Grouped) -> list[list[str]]:
    rows = [
        [arm, *(mean_dice(arms[arm], arms[before]).text("+.3f") for arms in groups.values())]
        for arm, before in BEFORE.items()
    ]
    return [["Gain", *groups], *rows]


def prior_table(folder: Path) -> list[list[str]]:
    """Dice of masks decoded from a code, on the training set's held-back subjects."""
    stages = ["encoder-decoder", "predictor", "joint"]
    table = [["Decoded Dice after", *stages]]
    for arm in ARMS:
        history = json.loads((folder / arm / CARD).read_bytes())["scores"]["held_back_dice"]
        last = {entry["stage"]: entry["dice"] for entry in history}
        if last.keys() >= set(stages):
            table.append([arm, *(f"{last[stage]:.3f}" for stage in stages)])
    return table


def write_figure(path: Path, data: dict[str, Grouped]) -> None:
    figure = Figure((10, 0.8 + 3.2 * len(data)), layout="constrained")
    panels = figure.subplots(len(data), squeeze=False)[:, 0]
    for panel, (name, groups) in zip(panels, data.items(), strict=True):
        for number, arm in enumerate(ARMS):
            found = [mean_dice(arms[arm]) for arms in groups.values()]
            places = [n + 0.1 * (number - len(ARMS) // 2) for n in range(len(groups))]
            widths = [each.half_width or 0 for each in found]
            panel.errorbar(places, [each.mean for each in found], widths, fmt="o", label=arm)
        labels = [f"{g}\n{mean_dice(a[ITS_TWIN]).subjects} subjects" for g, a in groups.items()]
        panel.set_xticks(range(len(groups)), labels)
        panel.set(title=f"{name.capitalize()} scans", ylabel="Dice, with 95% interval")
        panel.grid(axis="y", alpha=0.3)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    with atomic.staged(path) as temporary:
        figure.savefig(temporary, dpi=100)
