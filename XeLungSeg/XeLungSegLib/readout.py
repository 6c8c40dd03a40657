"""The part of the panel that describes the scan and its mask."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from XeLungSegLib import nodes, views
from XeLungSegLib.case import Case
from XeLungSegLib.snapshot import Snapshot

MOST_SLICES, APART_MM = 5, 9
OF_GEOMETRY = ("no-voxel-size", "orientation-inferred", "no-sides")
"""Findings that the panel words for itself, because it has a dialog in place of options."""


def fill_choices(selector: Any, choices: dict[str, str], current: str, other: str) -> None:
    """Known choices, then a chosen file or folder, then an entry with no data that asks for one."""
    items = choices | {current: choices.get(current, Path(current).name), "": other}
    if [selector.itemData(n) for n in range(selector.count)] != list(items):
        selector.clear()
        for data, text in items.items():
            selector.addItem(text, data)
    selector.currentIndex = list(items).index(current)


def set_text(label: Any, text: str) -> None:
    label.text, label.visible = text, bool(text)


class Readout:
    def __init__(self, ui: Any) -> None:
        self.ui = ui
        self.slice_buttons = [qt.QToolButton() for _number in range(MOST_SLICES)]
        self._case: Case | None = None
        self._ranked: list[int] = []
        for rank, button in enumerate(self.slice_buttons):
            button.toolTip = _("Go to this slice. The first is the most doubtful.")
            button.connect("clicked()", lambda rank=rank: self._jump(rank))
            ui.reviewRow.layout().insertWidget(rank + 1, button)

    def show(self, case: Case | None, snapshot: Snapshot | None) -> None:
        ui, self._case = self.ui, case
        record = case.record if case else {}
        findings = [f for f in record.get("findings", []) if f["code"] not in OF_GEOMETRY]
        set_text(ui.geometryLabel, _geometry(case) if case else "")
        set_text(ui.volumeLabel, _volumes(snapshot) if snapshot else "")
        set_text(ui.findingsLabel, "\n".join(f"• {finding['message']}" for finding in findings))
        ui.volumeLabel.toolTip = _("Model {model}, on {device}").format(**record) if record else ""
        ui.reviewRow.visible = bool(record)
        ranked = self._ranked = _spread_out(case) if case and record else []
        for rank, button in enumerate(self.slice_buttons):
            set_text(button, str(ranked[rank] + 1) if rank < len(ranked) else "")

    def _jump(self, rank: int) -> None:
        if case := self._case:
            views.jump_to_slice(case, case.record["slice_axis"], self._ranked[rank])


def _spread_out(case: Case) -> list[int]:
    """The most doubtful slices. Of thin ones that lie close together, one stands for the rest."""
    step, chosen = case.image().spacing[case.record["slice_axis"]], list[int]()
    for index in case.record["review_slices"]:
        if all(abs(index - other) * step >= APART_MM for other in chosen):
            chosen.append(index)
    return chosen[:MOST_SLICES]


def _geometry(case: Case) -> str:
    known, lines = case.provenance, []
    if not known.knows_spacing:
        lines.append(_("The header gives no true voxel size, so the size shown is a guess."))
    if not known.knows_axes:
        lines.append(
            _("The orientation comes from the anatomy, because the header gives no true one.")
        )
    if not known.has_sides:
        lines.append(_("Left and right are uncertain."))
    return " ".join(lines)


def _volumes(snapshot: Snapshot) -> str:
    case, sides, changes = snapshot.case, snapshot.sides, snapshot.changes

    def litres(volume: Volume, label: int) -> float:
        return nodes.litres(case.scan, volume.with_voxels(volume.voxels == label))

    if not case.provenance.knows_spacing:
        return _("No volume without the voxel size")
    left, right = litres(sides, LEFT), litres(sides, RIGHT)
    text = f"{left + right:.2f} L"
    if case.provenance.has_sides:
        text += _(" (left {left:.2f}, right {right:.2f})").format(left=left, right=right)
    if changes:
        added, removed = 1000 * litres(changes, 1), 1000 * litres(changes, 2)
        line = _("Corrected: {added:.0f} mL added, {removed:.0f} mL removed")
        text += "\n" + line.format(added=added, removed=removed)
    return text
