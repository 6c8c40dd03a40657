"""The open study: its folder, its reader, and the table of its cases."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from xelungseg.errors import XeLungSegError
from XeLungSegLib import packages
from XeLungSegLib.worker import Result, Worker

FOLDER, READER = "XeLungSeg/Study", "XeLungSeg/Reader"


class OpenStudy:
    """All that must survive a restart is in the study, or in Slicer's settings."""

    def __init__(self, ui: Any, changed: Callable[[], None]) -> None:
        self.ui, self._changed = ui, changed
        self.worker = Worker()
        """Lists the study without making the reader's own jobs wait."""
        self.folder: str = slicer.util.settingsValue(FOLDER, "")
        self.rows: list[list[Any]] = []
        self.models: list[str] = []
        self.unfinished: str | None = None
        self._problem = ""
        ui.readerEdit.text = slicer.util.settingsValue(READER, "")
        ui.readerEdit.connect(
            "textChanged(QString)", lambda text: qt.QSettings().setValue(READER, text)
        )
        ui.studySection.connect(
            "contentsCollapsed(bool)", lambda shut: None if shut else self.reread()
        )
        table = ui.casesTable
        table.setColumnCount(4)
        table.setHorizontalHeaderLabels([_("Subject"), _("Status"), _("Findings"), _("Used to")])
        table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        table.verticalHeader().defaultSectionSize = table.fontMetrics().height() + 4

    @property
    def reader(self) -> str:
        return self.ui.readerEdit.text.strip()

    @property
    def waiting(self) -> int:
        return sum(row[2] == "unreviewed" for row in self.rows)

    def show(self) -> None:
        count = _(": {waiting} of {all} to review").format(waiting=self.waiting, all=len(self.rows))
        text = self._problem or self.folder + count * bool(self.rows)
        self.ui.studyLabel.text = text or _("No study is open.")
        self.ui.casesTable.visible = bool(self.rows)

    def reread(self) -> None:
        """Catch up with other readers, and with training."""

        def arrived(result: Result | XeLungSegError) -> None:
            self.worker.stop()
            if isinstance(result, XeLungSegError):
                self._problem = str(result)
            else:
                self.take(self.folder, result)
            self._changed()

        if self.folder and not packages.missing(packages.BASE):
            self.worker.stop()
            self.worker.run("list_study", arrived, arrived, folder=self.folder)

    def take(self, folder: str, listing: Result) -> None:
        """Make a study the open one, from a job's listing of it."""
        self.worker.stop()
        self.folder, self._problem = folder, ""
        qt.QSettings().setValue(FOLDER, self.folder)
        self.models, self.unfinished = listing["models"], listing["unfinished"]
        table, before, self.rows = self.ui.casesTable, self.rows, listing["rows"]
        table.setRowCount(len(self.rows))
        for number, row in enumerate(self.rows):
            identifier, subject, status, findings, is_held_back = row
            if before[number : number + 1] != [row]:
                is_used = status in ("accepted", "edited")
                use = (_("judge") if is_held_back else _("train")) if is_used else ""
                for column, value in enumerate((subject, status, findings, use)):
                    table.setItem(number, column, qt.QTableWidgetItem(str(value)))
            if identifier == listing.get("case"):
                table.selectRow(number)
