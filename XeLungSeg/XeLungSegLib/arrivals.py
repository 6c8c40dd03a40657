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


def watch_loading() -> None:
    """Even while another module is open."""

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def added(scene: Node, event: str, node: Node) -> None:
        if scene.IsImporting():
            return
        if node.IsA("vtkMRMLVolumeArchetypeStorageNode"):
            _pin_relative_name(node)
        elif node.IsA("vtkMRMLScalarVolumeNode"):
            qt.QTimer.singleShot(0, lambda: _mend_duke_file(node, 20))

    slicer.mrmlScene.AddObserver(slicer.vtkMRMLScene.NodeAddedEvent, added)


def _pin_relative_name(storage: Node) -> None:
    """Slicer keeps a script's relative name, which in another folder may be another person's."""
    path = Path(storage.GetFileName() or "")
    if not path.is_absolute() and path.is_file():
        storage.SetFileName(str(path.absolute()))


def _mend_duke_file(node: Node, tries: int) -> None:
    """Slicer shows it as a mirrored chest 4 mm wide."""
    if not slicer.mrmlScene.IsNodePresent(node):
        return
    if not node.GetImageData() and tries:  # A node joins the scene before its file is read.
        qt.QTimer.singleShot(100, lambda: _mend_duke_file(node, tries - 1))
    elif headers.mend_if_duke(node):
        slicer.app.applicationLogic().FitSliceToAll(True)
