"""The few questions that the panel asks."""

from __future__ import annotations

import re
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from xelungseg.imaging.files import stem_of
from XeLungSegLib.case import Case
from XeLungSegLib.parameters import Format

EXPORT_FOLDER = "XeLungSeg/ExportFolder"
ENDINGS = {".nii.gz": (".nii.gz", ".nii")}


def confirm(question: str, agree: str, decline: str) -> bool:
    """Declining is the default, so that a stray key press costs nothing."""
    box = qt.QMessageBox(slicer.util.mainWindow())
    box.setWindowTitle("XeLungSeg")
    box.setIcon(qt.QMessageBox.Question)
    box.setTextFormat(qt.Qt.PlainText)
    box.setText(question)
    box.setStandardButtons(qt.QMessageBox.Yes | qt.QMessageBox.No)
    box.button(qt.QMessageBox.Yes).text, box.button(qt.QMessageBox.No).text = agree, decline
    box.setDefaultButton(qt.QMessageBox.No)
    answer = box.exec_()
    box.deleteLater()
    return answer == qt.QMessageBox.Yes


def confirm_discard(case: Case) -> bool:
    question = _("The mask of {name} has corrections. Replace it with the automatic mask?")
    return confirm(question.format(name=case.scan.GetName()), _("Replace"), _("Keep corrections"))


def ask_model_folder() -> str:
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), _("Model folder"))


def ask_export_path(case: Case, chosen: Format) -> Path | None:
    """Offers a name beside the scan. The file's name always ends as its format does."""
    source = Path(case.source) if case.source else None
    stem = stem_of(source) if source else re.sub(r"[^\w.-]+", "_", case.scan.GetName())
    last = Path(slicer.util.settingsValue(EXPORT_FOLDER, slicer.app.defaultScenePath))
    folder = source.parent if source and source.parent.is_dir() else last
    endings = ENDINGS.get(chosen.suffix, (chosen.suffix,))
    name = qt.QFileDialog.getSaveFileName(
        slicer.util.mainWindow(),
        _("Export the mask"),
        str(folder / f"{stem}_mask{chosen.suffix}"),
        f"{chosen.label()} ({' '.join('*' + ending for ending in endings)})",
    )
    if not name:
        return None
    path = Path(name)
    if not name.lower().endswith(endings):  # The dialog has not asked about this longer name.
        path = Path(name + chosen.suffix)
        question = _("{name} exists. Replace it?").format(name=path.name)
        if path.exists() and not confirm(question, _("Replace"), _("Cancel")):
            return None
    qt.QSettings().setValue(EXPORT_FOLDER, str(path.parent))
    return path
