"""What is drawn over a case only to be looked at."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import slicer

from xelungseg.imaging.volume import Volume
from xelungseg.ventilation.recipes import COLOURS
from XeLungSegLib import layouts, nodes
from XeLungSegLib.case import AUTOMATIC, CHANGES, Case, masks_in
from XeLungSegLib.nodes import Node

HELPER = "XeLungSeg.Helper"


def show_uncertainty(case: Case | None) -> None:
    for mask in masks_in(slicer.mrmlScene):
        if automatic := mask.GetNodeReference(AUTOMATIC):
            automatic.SetDisplayVisibility(bool(case and mask is case.mask))


def show_labels(case: Case | None, bins: Volume | None, changes: Volume | None) -> None:
    """The corrections in every view, or else the binned colour map in the gas view."""
    shown = changes or bins
    if not (case and shown):
        remove("labels")
        return
    node = _helper("labels") or _add_helper("labels", "vtkMRMLLabelMapVolumeNode")
    node.SetName("Corrections" if changes else "Ventilation bins")
    names = {change.name: change.colour for change in CHANGES}
    colours = names if changes else {f"Bin {n}": colour for n, colour in enumerate(COLOURS, 1)}
    node.GetDisplayNode().SetAndObserveColorNodeID(_colour_table(node.GetName(), colours).GetID())
    node.SetAndObserveTransformNodeID(case.scan.GetTransformNodeID())
    nodes.set_volume(node, shown)
    for name in (layouts.GAS, layouts.PROTON, layouts.FUSED):
        if widget := slicer.app.layoutManager().sliceWidget(name):
            composite = widget.mrmlSliceCompositeNode()
            composite.SetLabelVolumeID(node.GetID() if changes or name == layouts.GAS else None)
            composite.SetLabelOpacity(0.7)


def _colour_table(name: str, colours: Mapping[str, Sequence[float]]) -> Node:
    table = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLColorTableNode")
    if not table:
        table = slicer.vtkMRMLColorTableNode()
        table.SetTypeToUser()
        table.SetName(name)
        table.SetSingletonTag(name)
        table.SetSaveWithScene(False)
        table.SetNumberOfColors(len(colours) + 1)
        table.SetColor(0, "None", 0, 0, 0, 0)
        for number, (label, colour) in enumerate(colours.items(), 1):
            table.SetColor(number, label, *colour, 1)
        table = slicer.mrmlScene.AddNode(table)
    return table


def _helper(kind: str) -> Node:
    every = slicer.util.getNodesByClass("vtkMRMLVolumeNode")
    return next((node for node in every if node.GetAttribute(HELPER) == kind), None)


def _add_helper(kind: str, class_name: str) -> Node:
    """A node that exists only for display, and that no scene file holds."""
    node = getattr(slicer, class_name)()
    node.SetAttribute(HELPER, kind)
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    slicer.mrmlScene.AddNode(node)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSaveWithScene(False)
    return node


def remove(kind: str) -> None:
    if node := _helper(kind):
        nodes.remove(node)


def coloured(scan: Node) -> Node:
    """A volume has one colour table in all views, so the fused view shows a twin of the scan."""
    twin = _add_helper("colour", "vtkMRMLScalarVolumeNode")
    twin.SetName(scan.GetName())
    twin.CopyOrientation(scan)
    twin.SetAndObserveImageData(scan.GetImageData())
    twin.SetAndObserveTransformNodeID(scan.GetTransformNodeID())
    display, own = twin.GetDisplayNode(), scan.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeGreen")
    display.SetAutoWindowLevel(False)
    low, high = own.GetWindowLevelMin(), own.GetWindowLevelMax()
    display.SetWindowLevelMinMax(low, low + 0.7 * (high - low))
    display.SetThreshold(low + 0.2 * (high - low), scan.GetImageData().GetScalarRange()[1])
    display.SetApplyThreshold(True)
    return twin
