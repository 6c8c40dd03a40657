"""The review queue over a study."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from xelungseg.imaging.files import stamp_of
from XeLungSegLib import alignment, dialogs
from XeLungSegLib.case import Case
from XeLungSegLib.logic import XeLungSegLogic
from XeLungSegLib.worker import Result

FOLDER, READER = "XeLungSeg/Study", "XeLungSeg/Reader"
LINK = "XeLungSeg.StudyCase"


def link_of(case: Case | None) -> dict[str, str]:
    """For a case that the queue opened: its study's `folder`, its `case`, and the mask `saved`."""
    return json.loads((case and case.mask and case.scan.GetAttribute(LINK)) or "{}")


class Review:
    """All that must survive a restart is in the study, or in Slicer's settings."""

    def __init__(self, panel: Any) -> None:
        self.panel, self.ui = panel, panel.ui
        self.logic: XeLungSegLogic = panel.logic
        self.folder: str = slicer.util.settingsValue(FOLDER, "")
        self._rows: list[list[Any]] = []
        self._passed: list[str] = []
        ui = self.ui
        ui.readerEdit.text = slicer.util.settingsValue(READER, "")
        ui.readerEdit.connect(
            "textChanged(QString)", lambda text: qt.QSettings().setValue(READER, text)
        )
        ui.casesTable.setColumnCount(3)
        ui.casesTable.setHorizontalHeaderLabels([_("Subject"), _("Status"), _("Findings")])
        ui.casesTable.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        ui.casesTable.verticalHeader().defaultSectionSize = ui.casesTable.fontMetrics().height() + 4
        ui.casesTable.connect("cellDoubleClicked(int,int)", self._open_row)
        self._keys = []
        for button, key, action in (
            (ui.studyButton, "", self._choose_study),
            (ui.acceptButton, "A", lambda: self._decide(rejected=False)),
            (ui.editButton, "E", self._edit),
            (ui.rejectButton, "X", lambda: self._decide(rejected=True)),
            (ui.nextButton, "N", self._skip),
        ):
            button.connect("clicked()", lambda action=action: panel.attempt(action))
            if key:
                self._keys.append(qt.QShortcut(qt.QKeySequence(key), slicer.util.mainWindow()))
                self._keys[-1].autoRepeat = False  # A key held down must not accept unseen cases.
                self._keys[-1].connect("activated()", button.click)
        self.use_keys(False)

    def use_keys(self, enabled: bool) -> None:
        for key in self._keys:
            key.enabled = enabled

    def show(self) -> None:
        ui, idle, link = self.ui, not self.logic.worker.busy, link_of(self.panel.case)
        waiting = sum(row[2] == "unreviewed" for row in self._rows)
        count = _(": {waiting} of {all} to review").format(waiting=waiting, all=len(self._rows))
        ui.studyLabel.text = (self.folder + count * bool(self._rows)) or _("No study is open.")
        ui.studyButton.enabled = ui.casesTable.enabled = idle
        ui.nextButton.enabled = idle and bool(self.folder)
        ui.casesTable.visible = bool(self._rows)
        ui.decisionRow.visible = bool(self.folder or link)
        for button in (ui.acceptButton, ui.editButton, ui.rejectButton):
            button.enabled = idle and bool(link)

    def open_study(self, folder: str) -> None:
        self._passed = []
        self._leave(lambda: self._open(folder, None))

    def _choose_study(self) -> None:
        if folder := dialogs.ask_folder(_("Study folder")):
            self.open_study(folder)

    def _open_row(self, row: int) -> None:
        case = self._rows[row][0]
        self.panel.attempt(lambda: self._leave(lambda: self._open(self.folder, case)))

    def _edit(self) -> None:
        self.ui.correctSection.collapsed = False
        self.panel.editor.widget.setActiveEffectByName("Paint")

    def _skip(self) -> None:
        def go_on() -> None:
            self._passed += filter(None, [link_of(self.panel.case).get("case")])
            self._open(self.folder, None)

        self._leave(go_on)

    def _leave(self, then: Callable[[], None]) -> None:
        question = _("This case has corrections that are not in the study. Discard them?")
        if _is_saved(self.panel.case) or dialogs.confirm(question, _("Discard"), _("Stay")):
            then()

    def _decide(self, rejected: bool) -> None:
        case = self.panel.case
        link, sides = link_of(case), case.sides()

        def done(result: Result) -> str:
            if slicer.mrmlScene.IsNodePresent(case.scan):
                case.scan.SetAttribute(LINK, json.dumps(link | {"saved": stamp_of(sides.voxels)}))
            self._leave(lambda: self._open(link["folder"], None))
            return ""

        self.logic.install()
        self.logic.run(
            _("Saving"),
            "review",
            done,
            [],
            folder=link["folder"],
            case=link["case"],
            sides=sides,
            reader=self.ui.readerEdit.text.strip(),
            rejected=rejected,
        )

    def _open(self, folder: str, identifier: str | None) -> None:
        last = self.panel.case
        as_left = link_of(last) and stamp_of(last.sides().voxels)

        def done(result: Result) -> str:
            self.folder = folder
            qt.QSettings().setValue(FOLDER, folder)
            self._fill_table(result["rows"], result.get("case"))
            if "case" not in result:
                self._passed = []
                if any(row[2] == "unreviewed" for row in self._rows):
                    return _("Only cases that you passed over are left. Next starts on them.")
                return _("Every case has been reviewed.")
            self._add(folder, result)
            # A stroke made while the next case was loading keeps its case in the scene.
            is_there = as_left and slicer.mrmlScene.IsNodePresent(last.scan) and last.mask
            if is_there and stamp_of(last.sides().voxels) == as_left:
                alignment.undo(last.proton)
                last.remove()
            return ""

        self.logic.install()
        arguments = {"folder": folder, "case": identifier, "passed": self._passed}
        self.logic.run(_("Opening"), "open_case", done, [], **arguments)

    def _add(self, folder: str, result: Result) -> None:
        name = f"{result['record']['subject']} {result['case'][:4]}"
        case = self.logic.add_case(name, result["scan"], f"{name} 1H", result.get("proton"))
        case.set_result(result["automatic"], result["uncertain"], result["record"], result["sides"])
        link = {"folder": folder, "case": result["case"], "saved": stamp_of(case.sides().voxels)}
        case.scan.SetAttribute(LINK, json.dumps(link))

    def _fill_table(self, rows: list[list[Any]], current: str | None) -> None:
        table, before, self._rows = self.ui.casesTable, self._rows, rows
        table.setRowCount(len(rows))
        for number, row in enumerate(rows):
            if before[number : number + 1] != [row]:
                for column, value in enumerate(row[1:]):
                    table.setItem(number, column, qt.QTableWidgetItem(str(value)))
            if row[0] == current:
                table.selectRow(number)


def _is_saved(case: Case | None) -> bool:
    """A case from outside the study stays in the scene, so it has nothing to lose."""
    link = link_of(case)
    return not (case and link) or stamp_of(case.sides().voxels) == link["saved"]
