"""Shows one case, and nothing of any other."""

from __future__ import annotations

import numpy as np
import slicer

from xelungseg.imaging.volume import Volume
from XeLungSegLib import layouts, nodes
from XeLungSegLib.case import AUTOMATIC, CHANGES, Case, masks_in
from XeLungSegLib.nodes import Node

HELPER = "XeLungSeg.Helper"


def own_plane(scan: Node) -> str:
    """The plane of a stack's slices. A 3D scan has none, and is read in the coronal plane."""
    return ("Sagittal", "Coronal", "Axial")[nodes.volume_of(scan).in_ras_order().slice_axis]


def show(case: Case | None, afresh: bool = False) -> None:
    """Where the views hold this case already, as in a reopened scene, they stay as they are."""
    for mask in masks_in(slicer.mrmlScene):
        mask.SetDisplayVisibility(bool(case and mask is case.mask))
    _remove_helper("colour")
    manager = slicer.app.layoutManager()
    if not manager:
        return
    scan, proton = (case.scan, case.proton) if case else (None, None)
    if case:
        layouts.register()
        manager.setLayout(layouts.WITH_PROTON if proton else layouts.GAS_ALONE)
        for volume in filter(None, (scan, proton)):
            _set_window(volume)
    layers = {
        layouts.GAS: (scan, None),
        layouts.PROTON: (proton, None),
        layouts.FUSED: (proton, _coloured(scan) if proton else None),
    }
    widgets = {name: widget for name in layers if (widget := manager.sliceWidget(name))}
    if not widgets:
        return
    lead = widgets[layouts.GAS]
    is_new = scan and lead.mrmlSliceCompositeNode().GetBackgroundVolumeID() != scan.GetID()
    for name, widget in widgets.items():
        composite = widget.mrmlSliceCompositeNode()
        background, foreground = layers[name]
        composite.SetBackgroundVolumeID(background and background.GetID())
        composite.SetForegroundVolumeID(foreground and foreground.GetID())
        composite.SetLabelVolumeID(None)
        composite.SetForegroundOpacity(0.5)
        composite.SetDoPropagateVolumeSelection(False)
        composite.SetLinkedControl(True)
        composite.SetHotLinkedControl(True)
    if is_new or (scan and afresh):
        _face(lead, scan)
    for widget in widgets.values():
        _match(widget.mrmlSliceNode(), lead.mrmlSliceNode())


def show_surface(case: Case) -> None:
    """Add the 3D surface, if the mask has none."""
    if case.mask and not case.mask.GetSegmentation().ContainsRepresentation(nodes.SURFACE):
        case.mask.CreateClosedSurfaceRepresentation()


def face_surface(case: Case) -> None:
    """Look at the lungs from the front, as in a coronal slice."""
    scene = slicer.mrmlScene
    view = scene.GetSingletonNode("1", "vtkMRMLViewNode")
    camera = view and slicer.modules.cameras.logic().GetViewActiveCameraNode(view)
    if not (camera and case.mask):
        return
    bounds = [0.0] * 6
    case.mask.GetRASBounds(bounds)
    low, high = np.array(bounds[::2]), np.array(bounds[1::2])
    view.SetBoxVisible(False)
    view.SetAxisLabelsVisible(False)
    view.SetOrientationMarkerType(view.OrientationMarkerTypeCube)
    camera.SetFocalPoint(*(low + high) / 2)
    camera.SetPosition(*(low + high) / 2 + [0, 2.2 * np.linalg.norm(high - low), 0])
    camera.SetViewUp(0, 0, 1)
    camera.ResetClippingRange()


def show_uncertainty(case: Case | None) -> None:
    for mask in masks_in(slicer.mrmlScene):
        if automatic := mask.GetNodeReference(AUTOMATIC):
            automatic.SetDisplayVisibility(bool(case and mask is case.mask))


def jump_to_slice(case: Case, axis: int, index: int) -> None:
    """To a slice of the scan's file, turning the views back to that plane if need be."""
    manager, image = slicer.app.layoutManager(), case.image()
    lead = manager.sliceWidget(layouts.GAS)
    middle = (np.array(image.voxels.shape) - 1) / 2
    middle[axis] = index
    view = lead.mrmlSliceNode()
    view.SetOrientation(own_plane(case.scan))
    view.RotateToVolumePlane(case.scan)
    point = nodes.to_world(case.scan).TransformDoublePoint(image.affine[:3] @ [*middle, 1])
    view.JumpSliceByOffsetting(*point)
    for widget in filter(None, map(manager.sliceWidget, (layouts.PROTON, layouts.FUSED))):
        _match(widget.mrmlSliceNode(), view)


def show_changes(case: Case | None, changes: Volume | None) -> None:
    if case is None or changes is None:
        _remove_helper("changes")
        return
    node = _helper("changes")
    if not node:
        node = _add_helper("changes", "vtkMRMLSegmentationNode", "Corrections")
        node.GetDisplayNode().SetVisibility3D(False)
        node.GetDisplayNode().SetVisibility2DOutline(False)
    nodes.write_labels(node, CHANGES, changes, case.scan)


def _helper(kind: str) -> Node:
    every = slicer.util.getNodesByClass("vtkMRMLDisplayableNode")
    return next((node for node in every if node.GetAttribute(HELPER) == kind), None)


def _add_helper(kind: str, class_name: str, name: str) -> Node:
    """A node that exists only for display: no list offers it, and no scene file holds it."""
    node = getattr(slicer, class_name)()
    node.SetName(name)
    node.SetAttribute(HELPER, kind)
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    slicer.mrmlScene.AddNode(node)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSaveWithScene(False)
    return node


def _remove_helper(kind: str) -> None:
    if node := _helper(kind):
        nodes.remove(node)


def _coloured(scan: Node) -> Node:
    """A volume has one colour table in all views, so the fused view shows a twin of the scan."""
    twin = _add_helper("colour", "vtkMRMLScalarVolumeNode", scan.GetName())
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


def _set_window(volume: Node) -> None:
    """From zero to the bright tissue or gas, unless the reader has chosen a window."""
    volume.CreateDefaultDisplayNodes()
    display = volume.GetDisplayNode()
    values = np.nan_to_num(slicer.util.arrayFromVolume(volume)[:, ::3, ::3])
    signal = values[values > values.mean()]
    if display.GetAutoWindowLevel() and signal.size:
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(min(0.0, float(values.min())), np.quantile(signal, 0.995))


def _face(widget: Node, scan: Node) -> None:
    """Turn a view to the scan's own plane, and go to the slice through the middle of its gas."""
    view, logic = widget.mrmlSliceNode(), widget.sliceLogic()
    view.SetOrientation(own_plane(scan))
    view.RotateToVolumePlane(scan)
    logic.FitSliceToBackground()
    voxels = np.nan_to_num(nodes.volume_of(scan).voxels[::2, ::2, ::2])
    bright = np.argwhere(voxels >= np.quantile(voxels, 0.97))
    centre = nodes.own_affine(scan)[:3] @ [*2 * np.rint(bright.mean(axis=0)), 1]
    view.JumpSliceByOffsetting(*nodes.to_world(scan).TransformDoublePoint(centre))
    logic.SnapSliceOffsetToIJK()


def _match(view: Node, lead: Node) -> None:
    if view is not lead:
        width, height, _ = view.GetDimensions()
        scale = lead.GetFieldOfView()[1] / lead.GetDimensions()[1]
        view.GetSliceToRAS().DeepCopy(lead.GetSliceToRAS())
        view.SetXYZOrigin(*lead.GetXYZOrigin())
        view.SetFieldOfView(scale * width, scale * height, lead.GetFieldOfView()[2])
        view.UpdateMatrices()
