"""The part of the panel that describes the scan and its mask."""

from __future__ import annotations

import math
from typing import Any

import qt
from slicer.i18n import tr as _

from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from XeLungSegLib import nodes, views
from XeLungSegLib.case import Case

MOST_SLICES = 6
OF_GEOMETRY = ("no-voxel-size", "orientation-inferred", "no-sides")
"""Findings that the panel words for itself, because it has a dialog in place of options."""


def set_text(label: Any, text: str) -> None:
    label.text, label.visible = text, bool(text)


class Readout:
    def __init__(self, ui: Any) -> None:
        self.ui = ui
        self.slice_buttons = [qt.QToolButton() for _number in range(MOST_SLICES)]
        self._case: Case | None = None
        for rank, button in enumerate(self.slice_buttons):
            button.toolTip = _("Go to this slice. The first is the most doubtful.")
            button.connect("clicked()", lambda rank=rank: self._jump(rank))
            ui.reviewRow.layout().insertWidget(rank + 1, button)

    def show(self, case: Case | None, changes: Volume | None) -> None:
        ui, self._case = self.ui, case
        record = case.record if case else {}
        findings = [f for f in record.get("findings", []) if f["code"] not in OF_GEOMETRY]
        set_text(ui.geometryLabel, _geometry(case) if case else "")
        set_text(ui.volumeLabel, _volumes(case, changes) if case and case.mask else "")
        set_text(ui.findingsLabel, "\n".join(f"• {finding['message']}" for finding in findings))
        ui.volumeLabel.toolTip = _("Model {model}, on {device}").format(**record) if record else ""
        ui.reviewRow.visible = bool(record)
        ranked = record.get("review_slices", [])
        ranked = ranked[: max(math.ceil(len(ranked) / 5), 3)]
        for rank, button in enumerate(self.slice_buttons):
            set_text(button, str(ranked[rank] + 1) if rank < len(ranked) else "")

    def _jump(self, rank: int) -> None:
        if case := self._case:
            views.jump_to_slice(case, case.record["slice_axis"], case.record["review_slices"][rank])


def _geometry(case: Case) -> str:
    known, lines = case.provenance, []
    if not known.knows_spacing:
        lines.append(_("The header gives no true voxel size, so the size shown is a guess."))
    if not known.knows_axes:
        lines.append(_("The orientation comes from the anatomy, because the header gives none."))
    if not known.has_sides:
        lines.append(_("Left and right are uncertain."))
    return " ".join(lines)


def _volumes(case: Case, changes: Volume | None) -> str:
    def litres(volume: Volume, label: int) -> float:
        return nodes.litres(case.scan, volume.with_voxels(volume.voxels == label))

    if not case.provenance.knows_spacing:
        return _("No volume without the voxel size")
    sides = case.sides()
    left, right = litres(sides, LEFT), litres(sides, RIGHT)
    text = f"{left + right:.2f} L"
    if case.provenance.has_sides:
        text += _(" (left {left:.2f}, right {right:.2f})").format(left=left, right=right)
    if changes and changes.voxels.any():
        added, removed = 1000 * litres(changes, 1), 1000 * litres(changes, 2)
        line = _("Corrected: {added:.0f} mL added, {removed:.0f} mL removed")
        text += "\n" + line.format(added=added, removed=removed)
    return text
