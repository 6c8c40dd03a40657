"""Shows one case, and nothing of any other."""

from __future__ import annotations

import numpy as np
import qt
import slicer

from XeLungSegLib import layouts, nodes, overlays
from XeLungSegLib.case import Case, masks_in
from XeLungSegLib.nodes import Node


def own_plane(scan: Node) -> str:
    """The plane of a stack's slices. A 3D scan has none, and is read in the coronal plane."""
    return ("Sagittal", "Coronal", "Axial")[nodes.volume_of(scan).in_ras_order().slice_axis]


def show(case: Case | None, afresh: bool = False) -> None:
    """Where the views hold this case already, as in a reopened scene, they stay as they are."""
    for mask in masks_in(slicer.mrmlScene):
        mask.SetDisplayVisibility(bool(case and mask is case.mask))
    overlays.remove("colour")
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
        layouts.FUSED: (proton, overlays.coloured(scan) if proton else None),
    }
    widgets = {name: widget for name in layers if (widget := manager.sliceWidget(name))}
    if not widgets:
        return
    qt.QCoreApplication.sendPostedEvents(None, qt.QEvent.LayoutRequest)
    for widget in widgets.values():  # A new view has queued a move to offset 0, for later.
        qt.QCoreApplication.removePostedEvents(widget.sliceController(), qt.QEvent.MetaCall)
    lead = widgets[layouts.GAS]
    is_new = scan and lead.mrmlSliceCompositeNode().GetBackgroundVolumeID() != scan.GetID()
    for name, widget in widgets.items():
        composite = widget.mrmlSliceCompositeNode()
        background, foreground = layers[name]
        composite.SetBackgroundVolumeID(background and background.GetID())
        composite.SetForegroundVolumeID(foreground and foreground.GetID())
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
    centre, size = _gas_in(case.scan)
    frame = slicer.app.layoutManager().threeDWidget(0)
    distance = 1.9 * size * max(1, frame.height / frame.width)
    view.SetBoxVisible(False)
    view.SetAxisLabelsVisible(False)
    view.SetOrientationMarkerType(view.OrientationMarkerTypeCube)
    view.SetOrientationMarkerSize(view.OrientationMarkerSizeSmall)
    camera.SetFocalPoint(*centre)
    camera.SetPosition(*centre + [0, distance, 0])
    camera.SetViewUp(0, 0, 1)
    camera.GetCamera().SetClippingRange(0.1 * distance, 3 * distance)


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


def _set_window(volume: Node) -> None:
    """From zero to the bright tissue or gas, unless the reader has chosen a window."""
    volume.CreateDefaultDisplayNodes()
    display = volume.GetDisplayNode()
    values = np.nan_to_num(slicer.util.arrayFromVolume(volume)[:, ::3, ::3])
    signal = values[values > values.mean()]
    if display.GetAutoWindowLevel() and signal.size:
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(min(0.0, float(values.min())), np.quantile(signal, 0.985))


def _face(widget: Node, scan: Node) -> None:
    """Turn a view to the scan's own plane, and go to the slice through the middle of its gas."""
    view, logic = widget.mrmlSliceNode(), widget.sliceLogic()
    view.SetOrientation(own_plane(scan))
    view.RotateToVolumePlane(scan)
    logic.FitSliceToBackground()
    centre, size = _gas_in(scan)
    width, height, depth = view.GetFieldOfView()
    zoom = min(size / min(width, height), 1)
    view.SetFieldOfView(zoom * width, zoom * height, depth)
    view.JumpSliceByCentering(*centre)
    logic.SnapSliceOffsetToIJK()


def _gas_in(scan: Node) -> tuple[np.ndarray, float]:
    """The middle of the signal in the world, and a width that shows the whole chest around it."""
    volume = nodes.volume_of(scan)
    steps = np.clip(10 // volume.spacing, 1, np.array(volume.voxels.shape) // 16 + 1).astype(int)
    voxels = np.nan_to_num(volume.voxels[tuple(slice(None, None, step) for step in steps)])
    bright = np.argwhere(voxels >= min(0.4 * np.quantile(voxels, 0.995), voxels.max())) * steps
    low, high = np.quantile(bright @ volume.affine[:3, :3].T, [0.01, 0.99], axis=0)
    return (low + high) / 2 + volume.affine[:3, 3], 1.4 * max((high - low).max(), 150)


def _match(view: Node, lead: Node) -> None:
    if view is not lead:
        width, height, _ = view.GetDimensions()
        scale = lead.GetFieldOfView()[1] / lead.GetDimensions()[1]
        view.GetSliceToRAS().DeepCopy(lead.GetSliceToRAS())
        view.SetXYZOrigin(*lead.GetXYZOrigin())
        view.SetFieldOfView(scale * width, scale * height, lead.GetFieldOfView()[2])
        view.UpdateMatrices()
