"""The few questions that the panel asks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from xelungseg.errors import ChoiceError, XeLungSegError
from xelungseg.imaging.files import READ_SUFFIXES, stem_of, subject_in
from xelungseg.imaging.geometry import axes_of
from XeLungSegLib.case import Case

EXPORT_FOLDER = "XeLungSeg/ExportFolder"
ENDINGS = {".nii.gz": (".nii.gz", ".nii"), ".nii": (".nii", ".nii.gz")}
TOWARDS = {
    "R": "the patient's right",
    "L": "the patient's left",
    "A": "the front",
    "P": "the back",
    "S": "the head",
    "I": "the feet",
}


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
    question = _("The mask of {name} has corrections. Replace it?")
    return confirm(question.format(name=case.scan.GetName()), _("Replace"), _("Keep corrections"))


def ask_folder(title: str) -> str:
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)


def ask_file(title: str, suffixes: Sequence[str] = (*READ_SUFFIXES, ".dcm")) -> str:
    patterns = " ".join(f"*{suffix}" for suffix in suffixes)
    kinds = f"{title} ({patterns});;{_('All files')} (*)"
    return qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", kinds)


def _form(text: str) -> tuple[Any, Any]:
    dialog = qt.QDialog(slicer.util.mainWindow())
    dialog.setWindowTitle("XeLungSeg")
    layout, label = qt.QFormLayout(dialog), qt.QLabel(text)
    label.textFormat, label.wordWrap = qt.Qt.PlainText, True
    layout.addRow(label)
    return dialog, layout


def _is_accepted(dialog: Any, layout: Any) -> bool:
    buttons = qt.QDialogButtonBox(dialog)
    buttons.setStandardButtons(qt.QDialogButtonBox.Ok | qt.QDialogButtonBox.Cancel)
    buttons.connect("accepted()", dialog.accept)
    buttons.connect("rejected()", dialog.reject)
    layout.addRow(buttons)
    accepted = dialog.exec_() == qt.QDialog.Accepted
    dialog.deleteLater()
    return accepted


def ask_series(error: ChoiceError) -> str:
    dialog, layout = _form(f"{error.problem}:")
    selector = qt.QComboBox(dialog)
    selector.addItems([f"{key}: {text}" for key, text in error.choices.items()])
    layout.addRow(selector)
    if not _is_accepted(dialog, layout):
        raise XeLungSegError("Nothing was opened.")
    return list(error.choices)[selector.currentIndex]


def ask_subject(case: Case) -> str | None:
    """Only a `sub-<id>` is filled in, because any other name may be the patient's."""
    dialog, layout = _form(
        _("Give an ID that is the same for all of this person's scans, and is not their name.")
    )
    edit = qt.QLineEdit(dialog)
    edit.objectName, edit.text = "subjectEdit", subject_in(case.scan.GetName()) or ""
    layout.addRow(_("Subject:"), edit)
    return edit.text if _is_accepted(dialog, layout) else None


def ask_geometry(case: Case) -> tuple[list[float] | None, str | None] | None:
    """The voxel size and the axes code, each None if left unknown. A guess is never filled in."""
    image, known = case.image(), case.provenance
    dialog, layout = _form(_("For each axis of the file, give what you know."))
    sizes: list[Any] = []
    directions = []
    for count, step, letter in zip(
        image.voxels.shape, image.spacing, axes_of(image.affine), strict=True
    ):
        size, direction, row = qt.QDoubleSpinBox(dialog), qt.QComboBox(dialog), qt.QHBoxLayout()
        size.decimals, size.suffix, size.specialValueText = 4, " mm", _("Size unknown")
        size.value = float(step) if known.knows_spacing else 0
        direction.addItem(_("Unknown (shown towards {place})").format(place=TOWARDS[letter]), "")
        for code, place in TOWARDS.items():
            direction.addItem(_("Towards {place}").format(place=place), code)
        direction.currentIndex = direction.findData(letter) if known.knows_axes else 0
        row.addWidget(size)
        row.addWidget(direction)
        layout.addRow(_("Axis {n}, {count} voxels:").format(n=len(sizes) + 1, count=count), row)
        sizes.append(size)
        directions.append(direction)
    if not _is_accepted(dialog, layout):
        return None
    spacing = [size.value for size in sizes]
    axes = "".join(direction.itemData(direction.currentIndex) for direction in directions)
    is_same = known.knows_axes and axes == axes_of(image.affine)
    return spacing if any(spacing) else None, None if is_same else axes or None


def ask_save_path(case: Case, what: str, kind: str, suffix: str) -> Path | None:
    """Offers a name beside the scan. The file's name always ends as its format does."""
    source = Path(case.provenance.path) if case.provenance.path else None
    stem = stem_of(source) if source else re.sub(r"[^\w.-]+", "_", case.scan.GetName())
    last = Path(slicer.util.settingsValue(EXPORT_FOLDER, slicer.app.defaultScenePath))
    folder = source.parent if source and source.parent.is_dir() else last
    endings = ENDINGS.get(suffix, (suffix,))
    name = qt.QFileDialog.getSaveFileName(
        slicer.util.mainWindow(),
        _("Save the {what}").format(what=what),
        str(folder / f"{stem}_{what}{suffix}"),
        f"{kind} ({' '.join('*' + ending for ending in endings)})",
    )
    if not name:
        return None
    path = Path(name)
    if not name.lower().endswith(endings):  # The dialog has not asked about this longer name.
        path = Path(name + suffix)
        question = _("{name} exists. Replace it?").format(name=path.name)
        if path.exists() and not confirm(question, _("Replace"), _("Cancel")):
            return None
    qt.QSettings().setValue(EXPORT_FOLDER, str(path.parent))
    return path
