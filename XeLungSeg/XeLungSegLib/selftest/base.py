"""What every self-test starts from: the sample, loaded. None may log an error."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from XeLungSegLib.selftest.user import User, pause


def view(name: str) -> Any:
    return slicer.app.layoutManager().sliceWidget(name)


class PanelTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()
        pause(0.1)
        self.temporary = tempfile.TemporaryDirectory(suffix=" é")
        self.folder = Path(self.temporary.name)
        self.user = User()
        self.ui = self.user.ui
        self.set_own_study_and_model_aside()
        self.user.logic.install(report=True)
        pause(0.1)
        self.earlier_errors = len(self.logged_errors())
        self.user.click(self.ui.sampleButton)

    def tearDown(self) -> None:
        slicer.mrmlScene.Clear()
        pause()
        self.doCleanups()  # Reload and Test would not.
        self.temporary.cleanup()
        errors = self.logged_errors()[self.earlier_errors :]
        self.assertFalse(errors, "\n".join(errors))

    def set_own_study_and_model_aside(self) -> None:
        """No test may save in the user's study, or leave them with its model."""
        panel, ui = self.user.panel, self.ui
        own = (panel.study.folder, ui.readerEdit.text, panel.logic.model)

        def use(folder: str, reader: str, model: str) -> None:
            panel.retraining.worker.stop()
            panel.study.take(folder, {"rows": [], "models": [], "unfinished": None})
            ui.studySection.collapsed, ui.readerEdit.text = True, reader
            panel.logic.use_model(model)

        self.addCleanup(use, *own)
        use("", "", "bundled")

    def logged_errors(self) -> list[str]:
        log = Path(slicer.app.errorLogModel().filePath).read_text(errors="replace")
        return [line for line in log.splitlines() if line.startswith(("[ERROR]", "[CRITICAL]"))]

    def segmented(self) -> np.ndarray:
        self.user.click(self.ui.segmentButton)
        return self.sides()

    def sides(self) -> np.ndarray:
        return self.user.case.sides().voxels

    def paint(self) -> np.ndarray:
        """Add a stroke below the lungs that runs out of the scan."""
        before = self.sides()
        self.user.stroke("Paint", "left_lung", (0.55, 0.12), (0.999, 0.02))
        after = self.sides()
        self.assertGreater(np.count_nonzero(after), np.count_nonzero(before))
        return after

    def assertSame(self, found: np.ndarray, expected: np.ndarray) -> None:
        np.testing.assert_array_equal(found, expected)

    def assertNothingSegmented(self) -> None:
        self.assertEqual(slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode"), 0)
        self.assertFalse(self.ui.progressRow.visible)
