"""Live measures, the report and the review queue."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer

from xelungseg.imaging import files
from xelungseg.imaging.volume import Volume
from XeLungSegLib import layouts, nodes
from XeLungSegLib.selftest.base import PanelTest, view
from XeLungSegLib.selftest.user import answering, naming, no, pause, wait_until


class Measuring(PanelTest):
    def vdp(self) -> float:
        """Worked out here, from the definition."""
        signal = self.user.case.image().voxels[self.sides() > 0]
        return 100 * float(np.mean(signal < 0.6 * signal.mean()))

    def test_the_measures_follow_a_stroke(self) -> None:
        ui = self.ui
        self.segmented()
        before = self.vdp()
        ui.measuresSection.collapsed = False
        self.user.click(ui.binsCheckBox)
        self.paint()
        self.assertGreater(self.vdp(), before)
        self.assertIn(f"VDP {self.vdp():.1f}% (threshold-60)", ui.vdpLabel.text)
        cells = [ui.resultsTable.item(1, column).text() for column in (0, 3)]
        self.assertEqual(cells, [f"{self.vdp():.1f}", f"{self.vdp() - before:+.1f}"])
        bins = slicer.util.arrayFromVolume(
            view(layouts.GAS).sliceLogic().GetLabelLayer().GetVolumeNode()
        )
        self.assertAlmostEqual(100 * np.mean(bins[bins > 0] == 1), self.vdp())
        ui.measuresSection.collapsed = True

    def test_a_slow_recipe_is_stale_until_it_has_caught_up(self) -> None:
        ui, results = self.ui, self.user.panel.results
        self.segmented()
        self.user.panel.parameters.recipe = "xipline-mean"
        pause(0.05)
        self.assertIn("Out of date", ui.staleLabel.text)
        self.assertFalse(ui.vdpLabel.enabled)
        corrected = self.paint()
        wait_until(lambda: not results.is_stale)
        self.assertIn("(xipline-mean)", ui.vdpLabel.text)
        self.assertSame(results.current.bins.voxels > 0, corrected > 0)
        self.assertFalse(ui.staleLabel.visible)

    def test_the_report(self) -> None:
        self.segmented()
        with answering(naming(self.folder / "report")):
            self.user.click(self.ui.reportButton)
        self.assertTrue((self.folder / "report.pdf").read_bytes().startswith(b"%PDF"))

    def study(self) -> Any:
        """The sample, then most of its left lung alone, then a dimmer copy of the sample."""
        from xelungseg import Segmenter
        from xelungseg.study.folder import Study

        study, scan = Study.open(self.folder / "study", create=True), self.user.case.image()
        segmenter, proton = Segmenter(), nodes.volume_of(self.user.case.proton)
        half = scan.crop([slice(0, 56), slice(0, 128), slice(0, 128)])
        study.add(segmenter(scan), "whole", proton)
        study.add(segmenter(half), "half")
        study.add(segmenter(scan.with_voxels(scan.voxels // 2)), "dim")
        return study

    def test_the_review_queue(self) -> None:
        user, ui, study = self.user, self.ui, self.study()
        slicer.mrmlScene.Clear()
        pause()
        ui.studySection.collapsed, ui.readerEdit.text = False, "=Reader é"
        with answering(naming(study.folder)):
            user.click(ui.studyButton)
        self.assertTrue(user.case.scan.GetName().startswith("half"))
        ui.protonSelector.setCurrentNode(
            nodes.add_volume(slicer.mrmlScene, "1H", user.case.image())
        )
        pause()
        with answering(no):
            user.click(ui.nextButton)
        self.assertTrue(user.case.proton and user.case.scan.GetName().startswith("half"))
        user.click(ui.rejectButton)
        second, corrected = user.case.scan.GetName(), self.paint()
        with answering(no):
            user.click(ui.nextButton)
        self.assertSame(self.sides(), corrected)
        gas = user.case.image()
        late = Volume(gas.voxels.max() - gas.voxels, gas.affine)
        ui.protonSelector.setCurrentNode(nodes.add_volume(slicer.mrmlScene, "Late 1H", late))
        pause()
        user.click(ui.acceptButton)
        self.assertNotEqual(user.case.scan.GetName(), second)
        self.assertIs(ui.scanSelector.currentNode(), user.case.scan)
        self.assertIs(ui.protonSelector.currentNode(), user.case.proton)
        self.assertEqual(slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode"), 2)
        self.assertEqual(bool(user.case.proton), user.case.scan.GetName().startswith("whole"))
        slicer.mrmlScene.Clear()
        pause()
        user.click(ui.nextButton)
        user.click(ui.acceptButton)
        self.assertIn("Every case", ui.outcomeLabel.text)
        log = {row["decision"]: row for row in study.audit()}
        self.assertEqual(sorted(log), ["accepted", "edited", "rejected"])
        self.assertEqual(log["edited"]["reader"], "=Reader é")
        edited, accepted = (
            study.case(log[decision]["case"]) for decision in ("edited", "accepted")
        )
        self.assertSame(files.read(edited.mask_file).voxels, corrected)
        self.assertSame(files.read(edited.proton).voxels, late.voxels)
        self.assertFalse((accepted.folder / "protons").exists())
