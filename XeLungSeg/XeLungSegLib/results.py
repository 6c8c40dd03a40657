"""The measures of the corrected mask, which follow each stroke."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from xelungseg.ventilation import recipes
from xelungseg.ventilation.measures import Measures, Region, measures_of
from XeLungSegLib import nodes
from XeLungSegLib.readout import set_text
from XeLungSegLib.snapshot import Snapshot
from XeLungSegLib.worker import Result, Worker

Outcome = Measures | XeLungSegError


class Results:
    """A recipe with N4 runs in a worker of its own, so the reader can go on meanwhile."""

    def __init__(self, ui: Any, changed: Callable[[], None]) -> None:
        self.ui, self._changed = ui, changed
        self.worker = Worker()
        self.current: Measures | None = None
        self.is_stale = False
        self._known: dict[tuple[Volume, recipes.Recipe], Outcome] = {}
        self._scan: Any = None
        self._drawn: Any = None
        table = ui.resultsTable
        table.setColumnCount(4)
        table.setHorizontalHeaderLabels([_("Both"), _("Left"), _("Right"), _("Change")])
        table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        table.horizontalHeaderItem(3).setToolTip(_("Both lungs, less the automatic mask's value."))
        table.verticalHeader().defaultSectionSize = table.fontMetrics().height() + 4

    def show(self, snapshot: Snapshot | None, recipe_name: str) -> None:
        if not snapshot or snapshot.case.scan is not self._scan:
            self.current, self._scan = None, snapshot and snapshot.case.scan
        self.is_stale, note, automatic = False, "", None
        if snapshot:
            try:
                automatic = self._update(snapshot, recipes.find(recipe_name))
            except XeLungSegError as error:
                self.current, note = None, str(error)
        else:
            self._known = {}
        if self.is_stale:
            note = _("Out of date: working out {recipe}…").format(recipe=recipe_name)
        ui, current = self.ui, self.current
        text = current and f"VDP {current.vdp_percent:.1f}% ({current.recipe})"
        if current and automatic and snapshot and snapshot.changes:
            change = current.vdp_percent - automatic.vdp_percent
            text = _("{vdp}, {change:+.1f} by correction").format(vdp=text, change=change)
        set_text(ui.vdpLabel, text or "")
        set_text(ui.staleLabel, note)
        for part in (ui.vdpLabel, ui.resultsTable, ui.histogramLabel):
            part.enabled = not self.is_stale
        ui.resultsTable.visible = ui.histogramLabel.visible = bool(current)
        if current and (current, automatic) != self._drawn:
            self._drawn = (current, automatic)
            self._fill_table(current, automatic)
            ui.histogramLabel.setPixmap(_histogram(current))

    @property
    def bins(self) -> Volume | None:
        return self.current.bins if self.current and not self.is_stale else None

    def _update(self, snapshot: Snapshot, recipe: recipes.Recipe) -> Measures | None:
        """Bring `current` up to date if that is quick, and return the automatic mask's measures."""
        own = (snapshot.sides if snapshot.changes else snapshot.automatic or snapshot.sides, recipe)
        wanted = [own, *([(snapshot.automatic, recipe)] if snapshot.automatic else [])]
        self._known = {key: self._known[key] for key in wanted if key in self._known}
        for key in wanted:
            if key not in self._known:
                self._work_out(snapshot, key)
        outcome, automatic = self._known.get(own), self._known.get(wanted[-1])
        if isinstance(outcome, XeLungSegError):
            raise outcome
        self.current, self.is_stale = outcome or self.current, outcome is None
        return (
            automatic
            if snapshot.automatic and outcome and isinstance(automatic, Measures)
            else None
        )

    def _work_out(self, snapshot: Snapshot, key: tuple[Volume, recipes.Recipe]) -> None:
        (mask, recipe), case = key, snapshot.case
        scan, known = nodes.in_world(case.scan, case.image()), case.provenance

        def keep(outcome: Outcome) -> None:
            if isinstance(outcome, Measures):
                sized = _sized(outcome, case.scan, mask) if known.knows_spacing else {}
                outcome = replace(outcome, bins=mask.with_voxels(outcome.bins.voxels), **sized)
            self._known[key] = outcome

        def arrived(result: Result | XeLungSegError) -> None:
            if slicer.mrmlScene.IsNodePresent(case.scan):
                keep(result if isinstance(result, XeLungSegError) else Measures.from_parts(result))
            self._changed()

        if not recipe.n4:
            try:
                keep(measures_of(scan, mask.voxels, recipe, False, known.has_sides))
            except XeLungSegError as error:
                keep(error)
        elif not self.worker.busy:
            arguments = {"scan": scan, "sides": mask, "has_sides": known.has_sides}
            self.worker.run(
                "measure", arrived, arrived, recipe=recipe.file or recipe.name, **arguments
            )

    def _fill_table(self, current: Measures, automatic: Measures | None) -> None:
        table, rows = self.ui.resultsTable, current.rows(automatic)
        if not table.rowCount:
            table.setRowCount(len(rows))
            table.setVerticalHeaderLabels([row[0] for row in rows])
            for cell in range(4 * len(rows)):
                item = qt.QTableWidgetItem()
                item.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
                table.setItem(*divmod(cell, 4), item)
            heading = table.horizontalHeader().sizeHint.height()
            table.setFixedHeight(table.verticalHeader().length() + heading + 4)
        for number, row in enumerate(rows):
            for column, text in enumerate([*row[1:], ""][:4]):
                table.item(number, column).setText(text)


def _sized(measures: Measures, scan: Any, mask: Volume) -> dict[str, Any]:
    """The regions with their volumes in the world, which only the scene knows."""
    left, right = (nodes.litres(scan, mask.with_voxels(mask.voxels == n)) for n in (LEFT, RIGHT))
    regions: dict[str, tuple[Region | None, float]] = {
        "both": (measures.both, left + right),
        "left": (measures.left, left),
        "right": (measures.right, right),
    }
    return {name: r and replace(r, volume_l=litres) for name, (r, litres) in regions.items()}


def _histogram(measures: Measures, width: int = 400, height: int = 90) -> Any:
    picture = qt.QPixmap(width, height)
    picture.fill(qt.QColor(0, 0, 0, 0))
    painter = qt.QPainter(picture)
    step, floor = width // len(measures.histogram), height - 16
    for number, (share, colour) in enumerate(
        zip(measures.histogram, measures.bar_colours(), strict=True)
    ):
        bar = round(floor * share / max(measures.histogram))
        painter.fillRect(number * step, floor - bar, step - 1, bar, qt.QColor.fromRgbF(*colour))
    painter.setPen(slicer.app.palette().color(qt.QPalette.WindowText))
    painter.drawLine(0, floor, width, floor)
    for edge in (0, *measures.edges[::2]):
        x = round(width * edge / measures.reach)
        painter.drawLine(x, floor, x, floor + 3)
        painter.drawText(min(max(x - 12, 0), width - 30), height - 1, f"{edge:.2g}")
    painter.end()
    return picture
