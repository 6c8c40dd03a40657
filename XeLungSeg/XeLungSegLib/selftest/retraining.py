"""The whole loop: correct, save, retrain, compare, and use the new model."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from scipy import ndimage

from xelungseg.imaging import files
from xelungseg.imaging.volume import Volume, dice
from xelungseg.study.folder import Study
from XeLungSegLib.selftest.base import PanelTest
from XeLungSegLib.selftest.user import answering, naming, pause, wait_until


def subject(text: str) -> Callable[[Any], None]:
    def answer(dialog: Any) -> None:
        slicer.util.findChild(dialog, "subjectEdit").text = text
        dialog.accept()

    return answer


def widened(sides: Volume) -> Volume:
    """As a site whose readers draw one voxel wider than the model does."""
    cross = ndimage.generate_binary_structure(3, 1)
    return sides.with_voxels(ndimage.grey_dilation(sides.voxels, footprint=cross))


class Retraining(PanelTest):
    def save(self, name: str) -> Study:
        self.ui.studySection.collapsed = False
        folder = self.folder / "study"
        folder.mkdir(exist_ok=True)
        with answering(*([] if Study.exists(folder) else [naming(folder)]), subject(name)):
            self.user.click(self.ui.saveButton)
        return Study.open(folder)

    def add_subject(self, number: int) -> Volume:
        """A variant of the sample, segmented, corrected and saved. Returns the corrected mask."""
        scan = self.user.case.image()
        other = scan.with_voxels(np.roll(scan.voxels, number, axis=0))
        self.user.logic.add_case(f"Scan {number}", other, "", None)
        pause()
        self.assertEqual(self.ui.scanSelector.currentNode().GetName(), f"Scan {number}")
        self.segmented()
        self.user.case.set_sides(widened(self.user.case.sides()))
        self.save(f"s{number}")
        return self.user.case.sides()

    def test_saving_for_training_keeps_every_version_and_no_name(self) -> None:
        user = self.user
        user.case.scan.SetName("Patient name 1950-01-02")
        automatic, first = self.segmented(), self.paint()
        [case] = self.save("=s1 é").cases()
        user.case.set_sides(widened(user.case.sides()))
        user.click(self.ui.saveButton)
        for path, expected in (
            (case.file("automatic"), automatic),
            (case.mask_of("0001"), first),
            (case.mask_of("0002"), self.sides()),
        ):
            self.assertSame(files.read(path).voxels, expected)
        self.assertTrue(case.proton and case.record["model"].startswith("bundled@"))
        row = [self.ui.casesTable.item(0, column).text() for column in (0, 1, 3)]
        self.assertEqual(row, ["=s1 é", "edited", "train"])
        for path in self.folder.rglob("*.json"):
            self.assertNotIn("Patient", path.read_text(encoding="utf-8"))

        sides = user.case.sides()
        for wrong, cause in (
            (sides.voxels[:, :, ::-1], "flipped"),
            ((3 - sides.voxels) % 3, "Swap"),
        ):
            user.case.set_sides(sides.with_voxels(wrong))
            with self.assertRaisesRegex(Exception, cause):
                user.click(self.ui.saveButton)
        self.assertEqual(len(case.reviews()), 2)

    def test_the_loop_from_a_correction_to_the_new_model(self) -> None:
        user, ui, training = self.user, self.ui, self.user.panel.retraining
        self.add_subject(1)
        if not importlib.util.find_spec("torch"):  # A test must not download several GB.
            if not hasattr(slicer.modules, "pytorchutils"):
                user.start(ui.retrainButton)
                self.assertIn("PyTorch extension", ui.trainingErrorLabel.text)
            self.skipTest("Slicer has no PyTorch")
        self.add_subject(2)
        self.add_subject(3)

        ui.minutesBox.value = 0.6
        user.start(ui.retrainButton)
        study = Study.open(self.folder / "study")
        wait_until(lambda: ui.curveLabel.visible or training.error, 300)
        self.assertRegex(ui.trainingLabel.text + training.error, r"Step \d+, 0:\d\d left")
        corrected = self.add_subject(4)
        self.assertTrue(training.worker.busy)
        user.start(ui.stopButton)
        wait_until(lambda: ui.resumeButton.visible)
        self.assertEqual(study.models(), [])

        user.start(ui.resumeButton)
        wait_until(lambda: ui.adoptButton.visible or training.error, 300)
        self.assertIn("Too few subjects to judge: 1", ui.trainingLabel.text + training.error)
        old, new = (float(ui.scoresTable.item(0, column).text()) for column in (0, 1))
        self.assertGreater(new, old + 0.005)
        self.assertEqual(user.panel.parameters.model, "bundled")

        [model] = study.models()
        before, scan = user.case.automatic_sides(), user.case.image()
        user.click(ui.adoptButton)
        slicer.mrmlScene.Clear()
        pause()
        user.logic.add_case("Again", scan, "", None)
        pause()
        after = self.segmented()
        self.assertEqual(Path(user.panel.parameters.model), model)
        self.assertTrue(user.case.record["model"].startswith(f"{model.name}@"))
        self.assertGreater(dice(after, corrected.voxels), dice(before.voxels, corrected.voxels))
