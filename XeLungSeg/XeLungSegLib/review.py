"""The review queue over a study, and saving a case in one."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.files import stamp_of
from xelungseg.imaging.volume import Volume
from XeLungSegLib import alignment, dialogs, nodes
from XeLungSegLib.case import Case
from XeLungSegLib.logic import XeLungSegLogic
from XeLungSegLib.study import OpenStudy
from XeLungSegLib.worker import Result

LINK, SUBJECT = "XeLungSeg.StudyCase", "XeLungSeg.Subject"


def link_of(case: Case | None) -> dict[str, str]:
    """For a case that the queue opened: its study's `folder`, its `case`, and `_state` as saved."""
    return json.loads((case and case.mask and case.scan.GetAttribute(LINK)) or "{}")


class Review:
    def __init__(self, panel: Any) -> None:
        self.panel, self.ui = panel, panel.ui
        self.logic: XeLungSegLogic = panel.logic
        self.study: OpenStudy = panel.study
        self._passed: list[str] = []
        ui = self.ui
        ui.casesTable.connect("cellDoubleClicked(int,int)", self._open_row)
        self._keys = []
        for button, key, action in (
            (ui.studyButton, "", self._choose_study),
            (ui.saveButton, "", self._save),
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
        ui.studyButton.enabled = ui.casesTable.enabled = ui.saveButton.enabled = idle
        ui.nextButton.enabled = idle and bool(self.study.folder)
        ui.decisionRow.visible = bool(self.study.folder or link)
        for button in (ui.acceptButton, ui.editButton, ui.rejectButton):
            button.enabled = idle and bool(link)

    def open_study(self, folder: str) -> None:
        self._passed = []
        self._leave(lambda: self._open(str(Path(folder).absolute()), None, create=True))

    def _choose_study(self) -> None:
        if folder := dialogs.ask_folder(_("Study, or a new folder")):
            self.open_study(folder)

    def _open_row(self, row: int) -> None:
        case = self.study.rows[row][0]
        self.panel.attempt(lambda: self._leave(lambda: self._open(self.study.folder, case)))

    def _edit(self) -> None:
        self.ui.correctSection.collapsed = False
        self.panel.editor.widget.setActiveEffectByName("Paint")

    def _skip(self) -> None:
        def go_on() -> None:
            self._passed += filter(None, [link_of(self.panel.case).get("case")])
            self._open(self.study.folder, None)

        self._leave(go_on)

    def _leave(self, then: Callable[[], None]) -> None:
        question = _question_before_leaving(self.panel.case)
        if not question or dialogs.confirm(question, _("Discard"), _("Stay")):
            then()

    def _decide(self, rejected: bool) -> None:
        self._review(rejected, lambda folder: self._leave(lambda: self._open(folder, None)))

    def _review(self, rejected: bool, then: Callable[[str], None]) -> None:
        case = self.panel.case
        link, sides = link_of(case), case.sides()
        state = _state(case, sides)

        def done(result: Result) -> str:
            if slicer.mrmlScene.IsNodePresent(case.scan):
                case.scan.SetAttribute(LINK, json.dumps(link | state))
            self.study.take(link["folder"], result | {"case": link["case"]})
            then(link["folder"])
            return _("Saved in {folder}").format(folder=link["folder"])

        self.logic.install()
        proton = nodes.volume_of(case.proton) if _has_new_proton(state, link) else None
        arguments = {key: link[key] for key in ("folder", "case")} | {"proton": proton}
        arguments["reader"] = self.study.reader
        self.logic.run(_("Saving"), "review", done, [], sides=sides, rejected=rejected, **arguments)

    def _save(self) -> None:
        """Put the case in the study as it lies in the world, and stay on it."""
        case = self.panel.case
        if link_of(case):
            self._review(False, lambda folder: None)
            return
        case.check_unwarped()
        if not (case.provenance.knows_spacing and case.provenance.knows_axes):
            raise XeLungSegError("Training needs the true voxel size and orientation. Set them.")
        own = {"scan": case.image(), "automatic": case.automatic_sides(), "sides": case.sides()}
        own["uncertain"] = case.uncertain()
        volumes = {name: nodes.in_world(case.scan, volume) for name, volume in own.items()}
        proton = case.proton and nodes.volume_of(case.proton)
        about = {"name": case.scan.GetName(), "record": case.record, "reader": self.study.reader}
        is_open = self.study.folder and Path(self.study.folder).is_dir()
        folder = self.study.folder if is_open else dialogs.ask_folder(_("Study, or a new folder"))
        subject = folder and (case.scan.GetAttribute(SUBJECT) or dialogs.ask_subject(case))
        if not folder or subject is None:
            return

        def done(result: Result) -> str:
            if slicer.mrmlScene.IsNodePresent(case.scan):
                case.scan.SetAttribute(SUBJECT, subject)
            self.study.take(folder, result)
            return _("Saved in {folder}").format(folder=folder)

        self.logic.install()
        arguments = volumes | about | {"folder": folder, "subject": subject, "proton": proton}
        self.logic.run(_("Saving"), "save_case", done, [], **arguments)

    def _open(self, folder: str, identifier: str | None, create: bool = False) -> None:
        last = self.panel.case
        as_left = link_of(last) and _state(last, last.sides())

        def done(result: Result) -> str:
            self.study.take(folder, result)
            if "case" not in result:
                self._passed = []
                if self.study.waiting:
                    return _("Only cases that you passed over are left. Next starts on them.")
                return _("Every case has been reviewed.") if self.study.rows else ""
            self._add(folder, result)
            # A change made while the next case was loading keeps its case in the scene.
            is_there = as_left and slicer.mrmlScene.IsNodePresent(last.scan) and last.mask
            if is_there and _state(last, last.sides()) == as_left:
                alignment.undo(last.proton)
                last.remove()
            return ""

        self.logic.install()
        arguments = {"folder": folder, "case": identifier, "passed": self._passed, "create": create}
        self.logic.run(_("Opening"), "open_case", done, [], **arguments)

    def _add(self, folder: str, result: Result) -> None:
        name = f"{result['record']['subject']} {result['case'][:4]}"
        case = self.logic.add_case(name, result["scan"], f"{name} 1H", result.get("proton"))
        case.set_result(result["automatic"], result["uncertain"], result["record"], result["sides"])
        link = {"folder": folder, "case": result["case"], **_state(case, case.sides())}
        case.scan.SetAttribute(LINK, json.dumps(link))


def _state(case: Case, sides: Volume) -> dict[str, Any]:
    """The mask, and which 1H scan lies where."""
    proton = case.proton and [case.proton.GetID(), nodes.world_affine(case.proton).tolist()]
    return {"saved": stamp_of(sides.voxels), "proton": proton}


def _has_new_proton(state: dict[str, Any], link: dict[str, str]) -> bool:
    return state["proton"] not in (None, link.get("proton"))


def _question_before_leaving(case: Case | None) -> str:
    """A case from outside the study stays in the scene, so it has nothing to lose."""
    if not (case and (link := link_of(case))):
        return ""
    state = _state(case, case.sides())
    if state["saved"] != link["saved"]:
        return _("This case has corrections that are not in the study. Discard them?")
    if _has_new_proton(state, link):
        return _("This case's 1H scan, or its alignment, is not in the study. Discard it?")
    return ""
