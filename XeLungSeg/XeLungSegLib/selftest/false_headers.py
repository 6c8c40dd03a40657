"""Files whose headers lie."""

from __future__ import annotations

from typing import Any

import numpy as np
import qt
import slicer

from xelungseg.imaging import files, geometry
from xelungseg.imaging.volume import Volume
from XeLungSegLib import nodes
from XeLungSegLib.parameters import Format
from XeLungSegLib.selftest.base import PanelTest
from XeLungSegLib.selftest.user import answering, naming, pause, yes


class FalseHeaders(PanelTest):
    def without_header(self, volume: Volume, axes: str, pixdim: float, name: str) -> np.ndarray:
        """Write a volume as Duke's pipelines do, and return its array."""
        from xelungseg.imaging import nifti

        array = volume.in_order_of(geometry.affine_of(volume.voxels.shape, (1, 1, 1), axes)).voxels
        header = nifti.bare_header(array.shape, pixdim)
        nifti.write(Volume(array, np.eye(4)), self.folder / name, "", header)
        return array

    def test_a_duke_file_is_upright_and_its_mask_goes_back(self) -> None:
        user = self.user
        self.segmented()
        upright, scan = user.case.sides(), user.case.image()
        expected = self.without_header(upright, "ILP", 0.03125, "expected.nii")
        self.without_header(scan, "ILP", 0.03125, "gas_highreso.nii")
        slicer.mrmlScene.Clear()
        slicer.util.selectModule("Data")
        user.open(self.folder / "gas_highreso.nii")
        shown = nodes.volume_of(slicer.util.getNode("gas_highreso")).in_ras_order()
        self.assertSame(shown.voxels, scan.voxels)
        np.testing.assert_allclose(shown.spacing, 3.125)
        slicer.util.selectModule("XeLungSeg")
        pause()
        self.assertSame(self.segmented(), expected)
        corrected = self.paint()
        user.export(self.folder / "mask_reg_corrected.nii", Format.duke_gx)
        self.assertSame(files.read(self.folder / "mask_reg_corrected.nii").voxels, corrected > 0)
        with answering(naming(self.folder / "expected.nii"), yes):
            user.click(self.ui.importButton)
        self.assertSame(self.sides(), expected)

    def test_a_scan_without_geometry_gets_it_from_the_dialog(self) -> None:
        user, ui = self.user, self.ui
        scan, proton = user.case.image(), nodes.volume_of(user.case.proton)
        for volume, name in ((scan, "GRE_ventraw.nii"), (proton, "GRE_regproton.nii")):
            slices = Volume(volume.voxels[:, ::4], volume.affine @ np.diag([1, 4, 1, 1]))
            self.without_header(slices, "LIP", 1, name)
            user.open(self.folder / name)
        self.assertEqual(geometry.axes_of(user.case.image().affine), "LIP")
        self.assertIn("no true voxel size", ui.geometryLabel.text)
        self.segmented()
        corrected = self.paint()
        self.assertNotIn(" L", ui.volumeLabel.text)

        def mirrored(dialog: Any) -> None:
            sizes, ways = (dialog.findChildren(kind) for kind in (qt.QDoubleSpinBox, qt.QComboBox))
            for size, way, step, code in zip(sizes, ways, (3.125, 3.125, 12.5), "RIP", strict=True):
                size.value, way.currentIndex = step, way.findData(code)
            dialog.accept()

        with answering(mirrored):
            user.click(ui.geometryButton)
        self.assertSame(self.sides(), np.choose(corrected, [0, 2, 1]))
        litres = np.count_nonzero(corrected) * 3.125 * 3.125 * 12.5e-6
        self.assertTrue(ui.volumeLabel.text.startswith(f"{litres:.2f} L"))
        self.assertTrue(nodes.volume_of(user.case.proton).shares_grid_with(user.case.image()))
        user.export(self.folder / "mask.nii", Format.duke_vent)
        self.assertSame(files.read(self.folder / "mask.nii").voxels, corrected > 0)
