"""DICOM in the application. It needs the synthetic files, so it is not part of the self-test."""

import importlib.util
import unittest
from contextlib import chdir

import numpy as np
import pydicom
import slicer
from dicom_files import compressed, save, single_frames
from DICOMLib import DICOMUtils

from xelungseg.imaging import files, geometry
from xelungseg.imaging.volume import Volume
from XeLungSegLib import nodes
from XeLungSegLib.parameters import Format
from XeLungSegLib.selftest.base import PanelTest
from XeLungSegLib.selftest.user import answering, naming, pause


def coronal(node):
    volume = nodes.volume_of(node)
    stack = Volume(volume.voxels[:, 32:96:4].copy(), volume.affine @ np.diag([1, 4, 1, 1]))
    return stack.in_order_of(geometry.affine_of((2, 2, 2), (1, 1, 1), "LIP"))


@unittest.skipUnless(importlib.util.find_spec("highdicom"), "needs Slicer 5.12")
class Dicom(PanelTest):
    def test_a_compressed_folder_is_paired_after_a_choice(self):
        gas, proton = coronal(self.user.case.scan), coronal(self.user.case.proton)
        other = single_frames(gas.with_voxels(gas.voxels[::-1]), 4)
        frames = other + single_frames(gas) + single_frames(proton, 2, "1H")
        [syntax] = {compressed(each, "JPEG2000", self.folder / "frame.dcm") for each in frames}
        folder = save(frames, self.folder / "a", syntax)

        def second(dialog):
            slicer.util.findChildren(dialog, className="QComboBox")[0].currentIndex = 1
            dialog.accept()

        with answering(naming(folder), second):
            self.user.click(self.ui.openFolderButton)
        self.assertSame(self.user.case.image().voxels, gas.voxels)
        self.assertSame(
            nodes.volume_of(self.user.case.proton).in_order_of(gas.affine).voxels, proton.voxels
        )
        sides = self.segmented()
        self.user.export(self.folder / "mask.mat", Format.xipline)
        self.assertSame(
            files.load(self.folder / "mask.mat", is_mask=True).voxels, sides.swapaxes(0, 1) > 0
        )
        self.ui.formatSelector.currentText = Format.dicom_seg.label()
        pause()
        self.assertFalse(self.ui.exportButton.enabled)
        self.assertIn("DICOM database", self.ui.exportLabel.text)

    def test_dicom_seg(self):
        import highdicom

        gas = coronal(self.user.case.scan)
        frames = single_frames(gas)
        folder = save(frames, self.folder / "scan")
        slicer.mrmlScene.Clear()
        with (
            chdir(slicer.app.temporaryPath),  # A Slicer without a database then makes one here.
            DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "database")) as database,
        ):
            DICOMUtils.importDicom(str(folder), database)
            DICOMUtils.loadSeriesByUID([frames[0].SeriesInstanceUID])
            pause()
            self.user.logic.wait()
            self.earlier_errors = len(self.logged_errors())  # Those of Slicer's DICOM import.
            self.segmented()
            self.paint()
            self.user.export(self.folder / "seg.dcm", Format.dicom_seg)
        stored = highdicom.seg.Segmentation.from_dataset(pydicom.dcmread(self.folder / "seg.dcm"))
        volume = stored.get_volume(combine_segments=True)
        found = Volume(volume.array, np.diag([-1, -1, 1, 1]) @ volume.affine)
        expected = self.user.case.sides()
        for side in (1, 2):
            points = [
                np.insert(np.argwhere(v.voxels == side), 3, 1, 1) @ v.affine.T
                for v in (found, expected)
            ]
            self.assertEqual(len(points[0]), len(points[1]))
            np.testing.assert_allclose(points[0].mean(axis=0), points[1].mean(axis=0), atol=0.01)
        left = stored.SegmentSequence[0]
        self.assertEqual(left.SegmentAlgorithmType, "SEMIAUTOMATIC")
        kind = left.SegmentedPropertyTypeCodeSequence[0]
        self.assertEqual(kind.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning, "Left")
