"""What happens when a volume is loaded."""

from __future__ import annotations

import re
from pathlib import Path

import qt
import slicer
import vtk

from XeLungSegLib import headers
from XeLungSegLib.case import Case
from XeLungSegLib.nodes import Node

PROTON_NAME = re.compile(r"proton|anat|(?<![a-z0-9])(1h|h1|ute)(?![a-z0-9])", re.IGNORECASE)
MASK_NAME = re.compile(r"mask|label|seg(?![a-z])", re.IGNORECASE)


def sorted_out(arrived: list[Node]) -> tuple[list[Node], list[Node]]:
    """By their names, the likely gas scans and the likely 1H scans."""
    volumes = [
        node
        for node in arrived
        if slicer.mrmlScene.IsNodePresent(node)
        and node.GetClassName() == "vtkMRMLScalarVolumeNode"
        and node.GetImageData()
        and not node.GetHideFromEditors()
        and not MASK_NAME.search(node.GetName())
    ]
    paired = [Case(node).proton for node in volumes]
    protons = [node for node in volumes if node in paired or PROTON_NAME.search(node.GetName())]
    return [node for node in volumes if node not in protons], protons


def pin_relative_names_as_they_load() -> None:
    """Slicer keeps a script's relative name, which in another folder may be another person's."""

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def added(scene: Node, event: str, node: Node) -> None:
        if node.IsA("vtkMRMLVolumeArchetypeStorageNode") and not scene.IsImporting():
            path = Path(node.GetFileName() or "")
            if not path.is_absolute() and path.is_file():
                node.SetFileName(str(path.absolute()))

    slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.NodeAddedEvent, added)


def mend_duke_files_as_they_load() -> None:
    """Even while another module is open: Slicer shows them as a mirrored chest 4 mm wide."""

    def mend(node: Node, tries: int) -> None:
        if not slicer.mrmlScene.IsNodePresent(node):
            return
        if not node.GetImageData() and tries:  # A node joins the scene before its file is read.
            qt.QTimer.singleShot(100, lambda: mend(node, tries - 1))
        elif headers.mend_if_duke(node):
            slicer.app.applicationLogic().FitSliceToAll(True)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def added(scene: Node, event: str, node: Node) -> None:
        if node.IsA("vtkMRMLScalarVolumeNode") and not scene.IsImporting():
            qt.QTimer.singleShot(0, lambda: mend(node, 20))

    slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.NodeAddedEvent, added)
