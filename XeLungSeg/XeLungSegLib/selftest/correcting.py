"""From a scan to an exported, corrected mask."""

from __future__ import annotations

import os
import signal
from contextlib import chdir
from pathlib import Path

import numpy as np
import slicer

from xelungseg.imaging import files
from xelungseg.imaging.volume import Volume, has_true_sides
from XeLungSegLib import layouts, nodes
from XeLungSegLib.logic import XeLungSegLogic
from XeLungSegLib.parameters import Format
from XeLungSegLib.selftest.base import PanelTest, view
from XeLungSegLib.selftest.user import answering, no, pause, wait_until, yes


class Correcting(PanelTest):
    def thick_slices(self) -> tuple[Path, Volume]:
        """The sample as 12.5 mm axial slices, in a voxel order that Slicer reverses on loading."""
        scan = nodes.volume_of(self.user.case.scan)
        slabs = Volume(scan.voxels[4:, 9:, ::4].copy(), scan.affine @ np.diag([1, 1, 4, 1]))
        stored = slabs.reorder((1, 0, 2), (False, False, False))
        files.write(stored, self.folder / "second.nrrd")
        return self.folder / "second.nrrd", stored

    def test_segment_correct_export_and_reopen(self) -> None:
        user, ui = self.user, self.ui
        automatic = self.segmented()
        self.assertTrue(has_true_sides(user.case.sides()))
        self.assertTrue(ui.volumeLabel.text.startswith(f"{user.case.sides().litres:.2f} L"))
        self.assertGreater(user.case.sides().litres, 3)
        self.assertIn("bundled@", user.case.record["model"])
        view(layouts.GAS).sliceController().setSliceOffsetValue(150)
        self.assertAlmostEqual(view(layouts.PROTON).sliceLogic().GetSliceOffset(), 150, delta=2)

        painted = self.paint()
        user.editor.undo()
        self.assertSame(self.sides(), automatic)
        user.editor.redo()
        user.stroke("Erase", "right_lung", (0.3, 0.5), (0.4, 0.5), layouts.PROTON)
        corrected = self.sides()
        self.assertLess(np.count_nonzero(corrected), np.count_nonzero(painted))
        self.assertIn("mL added", ui.volumeLabel.text)
        self.assertSame(user.case.automatic_sides().voxels, automatic)

        for kind in (Format.nifti, Format.nrrd_sides, Format.seg_nrrd):
            path = self.folder / f"mask{kind.suffix}"
            user.export(path, kind)
            stored = files.read(path)
            self.assertTrue(stored.shares_grid_with(nodes.volume_of(user.case.scan)))
            self.assertSame(stored.voxels, corrected if kind.labels == "sides" else corrected > 0)

        ui.changesCheckBox.checked = True
        pause()
        offset = view(layouts.GAS).sliceLogic().GetSliceOffset()
        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        pause()
        self.assertFalse(ui.segmentButton.enabled)
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        pause()
        self.assertSame(self.sides(), corrected)
        self.assertSame(user.case.automatic_sides().voxels, automatic)
        self.assertEqual(ui.protonSelector.currentNode().GetName(), "Sample 1H")
        self.assertEqual(slicer.app.layoutManager().layout, layouts.WITH_PROTON)
        self.assertAlmostEqual(view(layouts.GAS).sliceLogic().GetSliceOffset(), offset, places=2)
        self.assertTrue(ui.changesCheckBox.checked and ui.revertButton.enabled)
        self.assertIs(user.editor.segmentationNode(), user.case.mask)

    def test_a_script_may_name_files_from_its_working_folder(self) -> None:
        path, stored = self.thick_slices()
        logic = XeLungSegLogic()
        self.addCleanup(logic.worker.stop)
        with chdir(self.folder):
            scan = slicer.util.loadVolume(path.name)
        self.assertFalse(scan.GetModifiedSinceRead())
        other = self.folder / "another person"
        files.write(self.user.case.image(), other / path.name)
        with chdir(other):
            logic.segment(scan)
            logic.wait()
            self.user.logic.wait()  # The open panel has taken up the scan too.
            logic.export(scan, "mask.nii.gz", labels="sides")
            logic.wait()
        mask = files.read(other / "mask.nii.gz")
        self.assertTrue(mask.shares_grid_with(stored) and has_true_sides(mask))

    def test_corrections_go_only_with_consent_and_can_come_back(self) -> None:
        automatic, corrected = self.segmented(), self.paint()
        for button in (self.ui.segmentButton, self.ui.revertButton):
            with answering(no):
                self.user.click(button)
            self.assertSame(self.sides(), corrected)
            with answering(yes):
                self.user.click(button)
            self.assertSame(self.sides(), automatic)
            self.user.editor.undo()
            pause()
            self.assertSame(self.sides(), corrected)

    def test_a_second_case_has_nothing_of_the_first(self) -> None:
        user, ui = self.user, self.ui
        self.segmented()
        first, corrected = user.case, self.paint()
        path, stored = self.thick_slices()
        slicer.util.selectModule("Data")
        user.open(path)
        slicer.util.selectModule("XeLungSeg")
        user.logic.wait()
        self.assertEqual(user.case.scan.GetName(), "second")
        self.assertIsNone(ui.protonSelector.currentNode())
        self.assertFalse(first.mask.GetDisplayVisibility() or ui.volumeLabel.visible)
        self.assertFalse(ui.exportButton.enabled)
        self.assertEqual(view(layouts.GAS).sliceOrientation, "Axial")
        self.segmented()
        self.assertFalse(slicer.util.findChild(user.editor, "UndoButton").enabled)
        self.paint()
        user.export(self.folder / "mask.nrrd", Format.nrrd_sides)
        mask = files.read(self.folder / "mask.nrrd")
        self.assertTrue(mask.shares_grid_with(stored))
        self.assertSame(mask.voxels, self.sides())
        self.assertGreater(stored.voxels[mask.voxels > 0].mean(), 3 * stored.voxels.mean())

        ui.scanSelector.setCurrentNode(first.scan)
        pause()
        self.assertSame(self.sides(), corrected)
        self.assertTrue(first.mask.GetDisplayVisibility())
        self.assertEqual(ui.protonSelector.currentNode().GetName(), "Sample 1H")

    def test_a_parent_transform_is_honoured(self) -> None:
        upright = self.segmented()
        scan, volume = self.user.case.scan, self.ui.volumeLabel.text
        # The same patient, under a header that is upside down and a transform that mends it.
        flip = np.diag([-1.0, 1, -1, 1])
        scan.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(flip @ nodes.own_affine(scan)))
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(flip))
        scan.SetAndObserveTransformNodeID(transform.GetID())
        self.assertLess(np.count_nonzero(self.segmented() != upright), 10)
        self.assertIs(self.user.case.mask.GetParentTransformNode(), transform)
        self.assertEqual(self.ui.volumeLabel.text, volume)

    def test_alignment_and_its_undoing(self) -> None:
        proton = self.user.case.proton
        true = nodes.world_affine(proton)
        proton.SetOrigin(np.add(proton.GetOrigin(), (14, -9, 30)))
        moved = nodes.world_affine(proton)
        for motion in ("Rigid", "Affine"):
            self.ui.motionSelector.currentText = motion
            self.user.click(self.ui.alignButton)
            error = (nodes.world_affine(proton) - true) @ [64, 64, 64, 1]
            self.assertLess(np.linalg.norm(error), 3)
        self.user.click(self.ui.unalignButton)
        np.testing.assert_allclose(nodes.world_affine(proton), moved, atol=1e-6)
        self.assertIsNone(slicer.mrmlScene.GetFirstNodeByName("Sample 1H alignment"))

    def test_interruptions(self) -> None:
        user, ui = self.user, self.ui
        for interrupt in (
            ui.cancelButton.click,
            lambda: slicer.mrmlScene.RemoveNode(user.case.scan),
            slicer.mrmlScene.Clear,
        ):
            if not user.case:
                user.click(ui.sampleButton)
            user.start(ui.segmentButton)
            self.assertTrue(ui.progressRow.visible)
            interrupt()
            pause(1.5)
            self.assertNothingSegmented()

    def test_a_crash_costs_nothing(self) -> None:
        user, ui = self.user, self.ui
        self.segmented()
        corrected = self.paint()
        user.start(ui.segmentButton)
        os.kill(user.logic.worker.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        wait_until(lambda: not user.logic.worker.busy)
        self.assertIn("stopped unexpectedly", ui.errorLabel.text)
        self.assertSame(self.sides(), corrected)
        user.export(self.folder / "mask.nrrd", Format.nrrd_sides)
        self.assertSame(files.read(self.folder / "mask.nrrd").voxels, corrected)
        self.assertFalse(ui.errorLabel.visible)

    def test_a_wrong_scan_is_explained(self) -> None:
        self.ui.scanSelector.setCurrentNode(self.user.case.proton)
        pause()
        self.user.logic.wait()
        self.user.start(self.ui.segmentButton)
        wait_until(lambda: not self.user.logic.worker.busy)
        self.assertIn("Sample 1H", self.ui.errorLabel.text)
        self.assertNothingSegmented()

    def test_a_click_goes_to_a_doubtful_slice(self) -> None:
        self.segmented()
        case, button = self.user.case, self.user.panel.readout.slice_buttons[1]
        self.user.click(button)
        place = case.image().affine @ [0, int(button.text) - 1, 0, 1]
        for name in (layouts.GAS, layouts.FUSED):
            shown = view(name).mrmlSliceNode().GetSliceToRAS().GetElement(1, 3)
            self.assertAlmostEqual(shown, place[1], places=2)
        self.user.click(self.ui.uncertaintyCheckBox)
        self.assertTrue(case.automatic.GetDisplayVisibility() and case.uncertain().voxels.any())

    def test_no_other_volume_takes_a_deleted_ones_place(self) -> None:
        self.user.click(self.ui.sampleButton)
        for selector in (self.ui.protonSelector, self.ui.scanSelector):
            slicer.mrmlScene.RemoveNode(selector.currentNode())
            pause()
            self.assertIsNone(selector.currentNode())
