"""Retraining on the open study, in a worker of its own, and the choice between old and new."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from xelungseg.errors import XeLungSegError
from XeLungSegLib import curve, dialogs
from XeLungSegLib.readout import fill_choices, set_text
from XeLungSegLib.worker import Result, Worker

SCORES = {
    "mean_dice": ("Dice", 3),
    "worst_dice": ("Worst Dice", 3),
    "mean_absolute_volume_error_percent": ("Volume error, %", 1),
    "mean_absolute_vdp_error_points": ("VDP error, points", 2),
    "mean_defect_recall": ("Defect recall", 2),
}


class Retraining:
    """A run lives in the study's folder, so it can be resumed after Slicer has been closed."""

    def __init__(self, panel: Any) -> None:
        self.panel, self.ui = panel, panel.ui
        self.worker = Worker()
        self.status = self.error = ""
        self._judged: tuple[str, str] | None = None
        """The old and the new model that the table shows."""
        ui = self.ui
        for button, action in (
            (ui.retrainButton, lambda: self._start(None)),
            (ui.resumeButton, lambda: self._start(panel.study.unfinished)),
            (ui.stopButton, self._stop),
            (ui.compareButton, lambda: self._compare(panel.study.folder, panel.study.models[-1])),
            (ui.adoptButton, self._adopt),
        ):
            button.connect("clicked()", lambda action=action: self._attempt(action))
        ui.modelSelector.connect("activated(int)", self._choose_model)
        table = ui.scoresTable
        table.setColumnCount(2)
        table.setRowCount(len(SCORES))
        table.setHorizontalHeaderLabels([_("Old"), _("New")])
        table.setVerticalHeaderLabels([_(name) for name, _decimals in SCORES.values()])
        table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        table.verticalHeader().defaultSectionSize = table.fontMetrics().height() + 4
        table.visible = ui.curveLabel.visible = False

    def show(self) -> None:
        ui, study, busy = self.ui, self.panel.study, self.worker.busy
        in_use = self.panel.parameters.model
        if self._judged and in_use not in self._judged:
            self._judged, self.status = None, ""
        if not self._judged:
            ui.scoresTable.visible = False
        known = {"bundled": _("Bundled")} | {model: Path(model).name for model in study.models}
        fill_choices(ui.modelSelector, known, in_use, _("Choose a model folder…"))
        ui.retrainRow.visible = bool(study.folder)
        ui.retrainButton.enabled = ui.minutesBox.enabled = not busy
        ui.stopButton.visible = busy
        ui.resumeButton.visible = bool(study.unfinished) and not busy
        has_newer = bool(study.models) and study.models[-1] != in_use
        ui.compareButton.visible = has_newer and not (busy or self._judged)
        ui.adoptButton.visible = bool(self._judged and self._judged[0] == in_use)
        set_text(ui.trainingLabel, self.status)
        set_text(ui.trainingErrorLabel, self.error)

    def _attempt(self, action: Callable[[], None]) -> None:
        self.error = ""
        try:
            action()
        except XeLungSegError as error:
            self._failed(error)
        self.panel.refresh()

    def _start(self, resume: str | None) -> None:
        folder = self.panel.study.folder
        self.panel.logic.install(training=True)
        self.worker.run(
            "retrain",
            lambda result: self._attempt(lambda: self._compare(folder, result["model"])),
            self._failed,
            self._progress,
            folder=folder,
            resume=resume,
            start=self.panel.logic.model,
            minutes=self.ui.minutesBox.value,
        )
        self._judged, self.status = None, _("Preparing the cases…")
        self.ui.curveLabel.visible = False

    def _progress(self, progress: Result) -> None:
        minutes, seconds = divmod(round(progress["seconds_left"]), 60)
        text = _("Step {step}, {minutes}:{seconds:02} left. You can go on working.")
        self.status = text.format(step=progress["step"], minutes=minutes, seconds=seconds)
        set_text(self.ui.trainingLabel, self.status)
        self.ui.curveLabel.setPixmap(curve.draw(progress["loss"], progress["dice"]))
        self.ui.curveLabel.visible = True

    def _compare(self, folder: str, new: str) -> None:
        old = self.panel.logic.model

        def done(result: Result) -> None:
            self._judged = (old, new)
            self._fill_table(result["summaries"])
            self._end(result["verdict"])

        self.panel.logic.install()
        self.worker.run("judge", done, self._failed, folder=folder, old=old, new=new)
        self.status = _("Scoring both models on the held-back subjects…")

    def _stop(self) -> None:
        self._end(_("Stopped."))

    def _failed(self, error: XeLungSegError) -> None:
        self.error = str(error)
        self._end("")

    def _end(self, status: str) -> None:
        self.worker.stop()  # PyTorch and the cases take a lot of memory.
        self.status = status
        self.panel.study.reread()
        self.panel.refresh()

    def _adopt(self) -> None:
        if self._judged:
            self.panel.logic.use_model(self._judged[1])
            self.status = _("Segment now uses {name}.").format(name=Path(self._judged[1]).name)

    def _choose_model(self, index: int) -> None:
        if model := self.ui.modelSelector.itemData(index) or dialogs.ask_folder(_("Model folder")):
            self.panel.logic.use_model(model)
        if self._judged:
            self._judged, self.status = None, ""
        self.panel.refresh()

    def _fill_table(self, summaries: list[Result]) -> None:
        table = self.ui.scoresTable
        for column, summary in enumerate(summaries):
            for row, (key, (_name, decimals)) in enumerate(SCORES.items()):
                value = summary[key]
                item = qt.QTableWidgetItem("-" if value is None else f"{value:.{decimals}f}")
                item.setTextAlignment(qt.Qt.AlignCenter)
                table.setItem(row, column, item)
        heading = table.horizontalHeader().sizeHint.height()
        table.setFixedHeight(table.verticalHeader().length() + heading + 4)
        table.visible = bool(summaries)
