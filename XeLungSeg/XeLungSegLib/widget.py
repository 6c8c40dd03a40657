"""The panel."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.volume import LEFT, RIGHT
from XeLungSegLib import alignment, dialogs, dicom_seg, nodes, views
from XeLungSegLib.case import SCAN, Case, masks_in
from XeLungSegLib.editor import Editor
from XeLungSegLib.logic import XeLungSegLogic
from XeLungSegLib.nodes import Node
from XeLungSegLib.parameters import Format

PROTON_NAME = re.compile(r"proton|anat|(?<![a-z0-9])(1h|h1|ute)(?![a-z0-9])", re.IGNORECASE)


def _timer(slot: Callable[[], None], milliseconds: int = 0) -> Any:
    """Runs a slot once, after a burst of events is over."""
    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.connect("timeout()", slot)
    return timer


class XeLungSegWidget(ScriptedLoadableModuleWidget, VTKObservationMixin):
    def __init__(self, parent: Any = None) -> None:
        VTKObservationMixin.__init__(self)
        self.logic = XeLungSegLogic()
        self.parameters: Any = None
        self._gui_tag = None
        self._shown: tuple[Node, ...] | None = None
        self._arrived: list[Node] = []
        ScriptedLoadableModuleWidget.__init__(self, parent)

    @property
    def case(self) -> Case | None:
        scan = self.parameters and self.parameters.scan
        return Case(scan) if scan and slicer.mrmlScene.IsNodePresent(scan) else None

    def setup(self) -> None:
        super().setup()
        form = slicer.util.loadUI(self.resourcePath("UI/XeLungSeg.ui"))
        self.layout.addWidget(form)
        ui = self.ui = slicer.util.childWidgetVariables(form)
        form.setMRMLScene(slicer.mrmlScene)
        self.editor = Editor()
        ui.editorHolder.layout().addWidget(self.editor.widget)
        self._refresh_soon = _timer(self.refresh)
        self._surface_soon = _timer(self._show_surface, 100)
        self._adopt_soon = _timer(self._adopt_arrivals, 100)

        for button, action in (
            (ui.sampleButton, self.logic.load_sample),
            (ui.segmentButton, self._segment),
            (ui.cancelButton, self.logic.cancel),
            (ui.alignButton, self._align),
            (ui.unalignButton, lambda: alignment.undo(self.parameters.proton)),
            (ui.revertButton, self._revert),
            (ui.exportButton, self._export),
        ):
            button.connect("clicked()", lambda action=action: self._attempt(action))
        ui.modelSelector.connect("activated(int)", self._choose_model)
        self.logic.changed = self.refresh
        self.logic.may_replace = self._may_replace

        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._on_scene_closing)
        self.addObserver(scene, scene.StartImportEvent, lambda *event: self._disconnect())
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self.addObserver(scene, event, self._on_scene_ready)
        self.addObserver(scene, scene.NodeAddedEvent, self._on_node_added)
        self.addObserver(scene, scene.NodeRemovedEvent, self._on_node_removed)
        if getattr(self.parent, "isEntered", False):  # After Reload.
            self.enter()

    def enter(self) -> None:
        self.editor.enter()
        self._connect()
        if not self.parameters.scan:
            self._arrived = list(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))
            self._adopt_arrivals()
        self._attempt(self.logic.warm_up)

    def exit(self) -> None:
        self.editor.exit()
        self._disconnect()

    def cleanup(self) -> None:
        self._disconnect()
        self.removeObservers()
        self.editor.cleanup()
        self.logic.worker.stop()

    def refresh(self) -> None:
        """Bring the views and the panel up to date with the scene and the running job."""
        self._refresh_soon.stop()
        if not self.parameters:
            return
        error = self.logic.error
        try:
            self._follow_case()
            self._show_measures()
        except XeLungSegError as failure:
            error = str(failure)
        self._show_controls(error)

    def _connect(self) -> None:
        self._disconnect()
        self.parameters = self.logic.getParameterNode()
        self._gui_tag = self.parameters.connectGui(self.ui)
        self.addObserver(self.parameters, vtk.vtkCommand.ModifiedEvent, self._on_change)
        self.refresh()

    def _disconnect(self) -> None:
        if self.parameters:
            self.parameters.disconnectGui(self._gui_tag)
            self.removeObserver(self.parameters, vtk.vtkCommand.ModifiedEvent, self._on_change)
        self.parameters, self._shown, self._arrived = None, None, []

    def _on_change(self, *event: Any) -> None:
        self._refresh_soon.start()

    def _on_scene_closing(self, *event: Any) -> None:
        self._disconnect()
        self.removeObservers(self._on_case_change)
        self.logic.cancel()
        self.logic.report()
        self.editor.edit(None)
        self.editor.widget.removeViewObservations()

    def _on_scene_ready(self, *event: Any) -> None:
        if self.parent.isEntered:
            self._connect()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_added(self, scene: Node, event: str, node: Node) -> None:
        if self.parameters and node.IsA("vtkMRMLScalarVolumeNode"):
            self._arrived.append(node)
            self._adopt_soon.start()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_removed(self, scene: Node, event: str, node: Node) -> None:
        if node in self.logic.inputs:
            self.logic.cancel(_("Cancelled, because the scan was removed."))
        if node.IsA("vtkMRMLDisplayableNode") and not node.GetHideFromEditors():
            self._refresh_soon.start()

    def _on_case_change(self, node: Node, event: str) -> None:
        for mask in masks_in(slicer.mrmlScene):
            if mask.GetNodeReference(SCAN) is node:
                Case(node).follow_transform()
        self._refresh_soon.start()

    def _adopt_arrivals(self) -> None:
        """Open a newly loaded scan. A 1H scan joins it, unless that pairing would be a guess."""
        arrived, self._arrived = self._arrived, []
        volumes = [
            node
            for node in arrived
            if slicer.mrmlScene.IsNodePresent(node)
            and node.GetClassName() == "vtkMRMLScalarVolumeNode"
            and node.GetImageData()
            and not node.GetHideFromEditors()
        ]
        protons = [node for node in volumes if PROTON_NAME.search(node.GetName())]
        scans = [node for node in volumes if node not in protons]
        if not self.parameters:
            return
        if scans:
            self.parameters.scan = scans[0]
            self.refresh()
        is_fresh = not (self.case and self.case.mask) and not self.parameters.proton
        if len(protons) == 1 and len(scans) <= 1 and is_fresh:
            self.parameters.proton = protons[0]
            self.refresh()

    def _follow_case(self) -> None:
        case, parameters = self.case, self.parameters
        scan, before = case and case.scan, self._shown[0] if self._shown else None
        if scan is not before:
            if before:
                self.logic.outcome = self.logic.error = ""
            # Each scan keeps its own 1H scan: another person's must never lie under this mask.
            if before or (case and case.proton):
                parameters.proton = case and case.proton
        if case:
            if case.proton is not parameters.proton:
                case.pair_with(parameters.proton)
            case.remember_source()
            case.follow_transform()
        mask = case and case.mask
        state = (scan, parameters.proton, mask, scan and scan.GetParentTransformNode())
        if state == self._shown:
            return
        is_other_mask = self._shown is not None and mask is not self._shown[2]
        self._shown = state
        self.removeObservers(self._on_case_change)
        self.editor.edit(case)
        views.show(case if case and case.scan.GetImageData() else None)
        if case:
            self.addObserver(scan, case.scan.TransformModifiedEvent, self._on_case_change)
        if case and mask:
            for event in ("SourceRepresentationModified", "SegmentRemoved"):
                self.addObserver(mask, getattr(slicer.vtkSegmentation, event), self._on_case_change)
            if is_other_mask:
                views.face_surface(case)

    def _show_measures(self) -> None:
        case, ui = self.case, self.ui
        changes, lines = None, []
        if case and case.mask:
            sides = case.sides().voxels
            left, right = (nodes.litres(case.scan, sides == side) for side in (LEFT, RIGHT))
            text = _("{both:.2f} L (left {left:.2f}, right {right:.2f})")
            lines.append(text.format(both=left + right, left=left, right=right))
            changes = case.changes() if case.automatic else None
            if changes is not None and changes.any():
                added, removed = (1000 * nodes.litres(case.scan, changes == n) for n in (1, 2))
                text = _("Corrected: {added:.0f} mL added, {removed:.0f} mL removed")
                lines.append(text.format(added=added, removed=removed))
            self._surface_soon.start()
        record = case.record if case else {}
        _set_text(ui.volumeLabel, "\n".join(lines))
        _set_text(ui.findingsLabel, "\n".join(f["message"] for f in record.get("findings", [])))
        ui.volumeLabel.toolTip = _("Model {model}, on {device}").format(**record) if record else ""
        ui.revertButton.enabled = changes is not None and bool(changes.any())
        views.show_changes(case, changes if self.parameters.showChanges else None)

    def _show_controls(self, error: str) -> None:
        case, ui, parameters, logic = self.case, self.ui, self.parameters, self.logic
        idle, segmented = not logic.worker.busy, bool(case and case.mask)
        is_dicom = case and parameters.exportFormat is Format.dicom_seg
        obstacle = dicom_seg.obstacle(case) if case and is_dicom else ""
        ui.sampleButton.enabled = idle
        ui.segmentButton.enabled = idle and bool(case)
        ui.progressRow.visible = not idle
        ui.activityLabel.text = logic.activity
        ui.alignRow.visible = bool(parameters.proton)
        ui.alignButton.enabled = idle and bool(case)
        ui.unalignButton.enabled = idle and bool(alignment.transform_of(parameters.proton))
        ui.correctSection.enabled = ui.exportSection.enabled = segmented
        ui.exportButton.enabled = idle and not obstacle
        _set_text(ui.exportLabel, obstacle)
        _set_text(ui.outcomeLabel, logic.outcome)
        _set_text(ui.errorLabel, error)
        ui.modelSelector.clear()
        ui.modelSelector.addItem(_("Bundled"), "bundled")
        if parameters.model != "bundled":
            ui.modelSelector.addItem(Path(parameters.model).name, parameters.model)
            ui.modelSelector.currentIndex = 1
        ui.modelSelector.addItem(_("Choose a model folder…"), "")

    def _show_surface(self) -> None:
        if self.case:
            views.show_surface(self.case)

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except XeLungSegError as error:
            self.logic.error, self.logic.outcome = str(error), ""
        self.refresh()

    def _choose_model(self, index: int) -> None:
        model = self.ui.modelSelector.itemData(index) or dialogs.ask_model_folder()
        self.parameters.model = model or self.parameters.model
        self.refresh()

    def _segment(self) -> None:
        chosen = self.parameters
        self.logic.segment(chosen.scan, chosen.model, chosen.device.name)

    def _align(self) -> None:
        chosen = self.parameters
        self.logic.align(chosen.scan, chosen.proton, chosen.motion.name, chosen.model)

    def _may_replace(self, case: Case) -> bool:
        if case.is_edited and not dialogs.confirm_discard(case):
            return False
        self.editor.checkpoint(case)
        return True

    def _revert(self) -> None:
        if self.case and self._may_replace(self.case):
            self.case.revert()

    def _export(self) -> None:
        case, chosen = self.case, self.parameters.exportFormat
        if case and (path := dialogs.ask_export_path(case, chosen)):
            self.logic.export(case.scan, path, chosen.labels)


def _set_text(label: Any, text: str) -> None:
    label.text, label.visible = text, bool(text)
