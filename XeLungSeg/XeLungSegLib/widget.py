"""The panel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from xelungseg.errors import XeLungSegError
from xelungseg.ventilation.recipes import RECIPES
from XeLungSegLib import (
    alignment,
    arrivals,
    dialogs,
    dicom_seg,
    headers,
    nodes,
    overlays,
    packages,
    views,
)
from XeLungSegLib.case import AUTOMATIC, SCAN, Case, masks_in
from XeLungSegLib.editor import Editor
from XeLungSegLib.logic import XeLungSegLogic
from XeLungSegLib.nodes import Node
from XeLungSegLib.parameters import Format
from XeLungSegLib.readout import Readout, fill_choices, set_text
from XeLungSegLib.results import Results
from XeLungSegLib.retraining import Retraining
from XeLungSegLib.review import Review
from XeLungSegLib.snapshot import Snapshot
from XeLungSegLib.study import OpenStudy


class _Shown(NamedTuple):
    """All that the views and the editor must be set up anew for."""

    scan: Node
    proton: Node
    mask: Node
    transform: Node
    grid: Any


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
        self._shown: _Shown | None = None
        self._snapshot: Snapshot | None = None
        self._labels: tuple[Any, Any] | None = None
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
        self.readout, self.study = Readout(ui), OpenStudy(ui, self.refresh)
        self.review, self.retraining = Review(self), Retraining(self)
        self.results = Results(ui, self.refresh)
        self._refresh_soon = _timer(self.refresh)
        self._reconnect_soon = _timer(self._reconnect)
        self._surface_soon = _timer(self._show_surface, 100)
        self._adopt_soon = _timer(self._adopt_arrivals, 100)

        for button, action in (
            (ui.sampleButton, self.logic.load_sample),
            (ui.openFileButton, lambda: self._open(dialogs.ask_file(_("129Xe scan")))),
            (ui.openFolderButton, lambda: self._open(dialogs.ask_folder(_("DICOM folder")))),
            (ui.geometryButton, self._set_geometry),
            (ui.importButton, self._import),
            (ui.segmentButton, self._segment),
            (ui.cancelButton, self.logic.cancel),
            (ui.alignButton, self._align),
            (ui.unalignButton, lambda: alignment.undo(self.parameters.proton)),
            (ui.revertButton, self._revert),
            (ui.reportButton, self._report),
            (ui.exportButton, self._export),
        ):
            button.connect("clicked()", lambda action=action: self.attempt(action))
        ui.recipeSelector.connect("activated(int)", self._choose_recipe)
        self.logic.changed = self.refresh
        self.logic.choose = dialogs.ask_series
        self.logic.may_replace = self._may_replace

        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._on_scene_closing)
        self.addObserver(scene, scene.StartImportEvent, lambda *event: self._disconnect())
        # Later, because the node selectors catch up with the scene only after these events.
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self.addObserver(scene, event, lambda *event: self._reconnect_soon.start())
        self.addObserver(scene, scene.EndBatchProcessEvent, self._on_change)
        self.addObserver(scene, scene.NodeAddedEvent, self._on_node_added)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._let_go, priority=100)
        self.addObserver(scene, scene.NodeRemovedEvent, self._on_node_removed)
        if getattr(self.parent, "isEntered", False):  # After Reload.
            self.enter()

    def enter(self) -> None:
        self.editor.enter()
        self.review.use_keys(True)
        self._connect()
        if not self.parameters.scan:
            self._arrived = list(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))
        self._adopt_arrivals()
        self.attempt(self.logic.warm_up)

    def exit(self) -> None:
        self.editor.exit()
        self.review.use_keys(False)
        self._disconnect()

    def cleanup(self) -> None:
        self._disconnect()
        self.removeObservers()
        self._reconnect_soon.stop()
        self.editor.cleanup()
        self.review.use_keys(False)
        for part in (self.logic, self.results, self.study, self.retraining):
            part.worker.stop()

    def refresh(self) -> None:
        """Bring the views and the panel up to date with the scene and the running job."""
        self._refresh_soon.stop()
        if not self.parameters or slicer.mrmlScene.IsBatchProcessing():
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
        self.parameters = self._shown = self._snapshot = self._labels = None

    def _on_change(self, *event: Any) -> None:
        self._refresh_soon.start()

    def _on_scene_closing(self, *event: Any) -> None:
        self._disconnect()
        self.removeObservers(self._on_case_change)
        self._arrived = []
        self.logic.cancel()
        self.logic.announce()
        self.editor.edit(None)
        self.editor.widget.removeViewObservations()
        # Slicer logs errors if it meets a hidden segmentation halfway through closing.
        for mask in masks_in(slicer.mrmlScene):
            for node in filter(None, (mask.GetNodeReference(AUTOMATIC), mask)):
                nodes.remove(node)

    def _reconnect(self) -> None:
        if self.parent.isEntered and not self.parameters:
            self._connect()
            self._adopt_arrivals()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_added(self, scene: Node, event: str, node: Node) -> None:
        if node.IsA("vtkMRMLScalarVolumeNode") and not scene.IsImporting():
            self._arrived.append(node)
            self._adopt_soon.start()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _let_go(self, scene: Node, event: str, node: Node) -> None:
        """Before a selector can move on to a neighbour, which may be anyone's scan."""
        for name in ("scan", "proton"):
            if self.parameters and getattr(self.parameters, name) is node:
                setattr(self.parameters, name, None)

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
        slicer.app.pauseRender()  # Or the new figures would wait for every view to draw.
        qt.QTimer.singleShot(0, slicer.app.resumeRender)

    def _adopt_arrivals(self) -> None:
        """Open a newly loaded scan. A 1H scan joins it, unless that pairing would be a guess."""
        if not self.parameters:  # They wait until the module is opened again.
            return
        scans, protons = arrivals.sorted_out(self._arrived)
        self._arrived = []
        if self.parameters.scan in scans + protons:
            return
        if scans:
            self.parameters.scan = scans[0]
            self.refresh()
        is_fresh = not (self.case and self.case.mask) and not self.parameters.proton
        if len(protons) == 1 and len(scans) <= 1 and is_fresh:
            self.parameters.proton = protons[0]
            self.refresh()

    def _follow_case(self) -> None:
        case, parameters, shown = self.case, self.parameters, self._shown
        scan, before = case and case.scan, shown and shown.scan
        if scan is not before:
            if before:
                self.logic.outcome = self.logic.error = ""
            # Each scan keeps its own 1H scan: another person's must never lie under this mask.
            if before or (case and case.proton):
                parameters.proton = case and case.proton
        if case:
            if case.proton is not parameters.proton:
                case.pair_with(parameters.proton)
            case.follow_transform()
        self.editor.edit(case)
        now = self._shown = _Shown(
            scan,
            parameters.proton,
            case and case.mask,
            case and case.scan.GetParentTransformNode(),
            case and (case.scan.GetImageData(), nodes.own_affine(scan).tolist()),
        )
        if now == shown:
            return
        self.removeObservers(self._on_case_change)
        self._labels = None
        if not (case and case.scan.GetImageData()):
            views.show(None)
            return
        is_moved = bool(shown and scan is before and now.grid != shown.grid)
        headers.bring_along(case)
        views.show(case, afresh=is_moved)
        for event in (case.scan.TransformModifiedEvent, vtk.vtkCommand.ModifiedEvent):
            self.addObserver(scan, event, self._on_case_change)
        if case.mask:
            for name in ("SourceRepresentationModified", "SegmentModified", "SegmentRemoved"):
                self.addObserver(
                    case.mask, getattr(slicer.vtkSegmentation, name), self._on_case_change
                )
            if shown and (is_moved or case.mask is not shown.mask):
                views.face_surface(case)
        if scan is not before and not (self.logic.worker.busy or packages.missing(packages.BASE)):
            self.logic.inspect(scan)

    def _show_measures(self) -> None:
        case, parameters, last = self.case, self.parameters, self._snapshot
        now = self._snapshot = Snapshot.of(case, last) if case and case.mask else None
        self.readout.show(case, now)
        self.results.show(now, parameters.recipe)
        self.ui.revertButton.enabled = bool(now and now.changes)
        bins = self.results.bins if parameters.showBins else None
        labels = (bins, now.changes if now and parameters.showChanges else None)
        if labels != self._labels:
            overlays.show_labels(case, *labels)
        self._labels = labels
        overlays.show_uncertainty(case if parameters.showUncertainty else None)
        self._surface_soon.start()

    def _show_controls(self, error: str) -> None:
        case, ui, parameters, logic = self.case, self.ui, self.parameters, self.logic
        idle, segmented = not logic.worker.busy, bool(case and case.mask)
        is_dicom = case and parameters.exportFormat is Format.dicom_seg
        obstacle = dicom_seg.obstacle(case) if case and is_dicom else ""
        # Slicer's binding shows the last value but one when another wrapper sets a node.
        ui.scanSelector.setCurrentNode(parameters.scan)
        ui.protonSelector.setCurrentNode(parameters.proton)
        ui.loadRow.enabled = ui.importButton.enabled = ui.geometryButton.enabled = idle
        ui.geometryButton.visible = bool(case and headers.is_doubted(case))
        ui.segmentButton.enabled = idle and bool(case)
        ui.progressRow.visible = not idle
        ui.activityLabel.text = logic.activity
        ui.alignRow.visible = bool(parameters.proton)
        ui.alignButton.enabled = idle and bool(case)
        ui.unalignButton.enabled = idle and bool(alignment.transform_of(parameters.proton))
        ui.correctSection.enabled = ui.measuresSection.enabled = ui.exportSection.enabled = (
            segmented
        )
        ui.reportButton.enabled = idle
        ui.exportButton.enabled = idle and not obstacle
        set_text(ui.exportLabel, obstacle)
        set_text(ui.outcomeLabel, logic.outcome)
        set_text(ui.errorLabel, error)
        known = {name: name for name in RECIPES}
        fill_choices(ui.recipeSelector, known, parameters.recipe, _("Choose a recipe file…"))
        for part in (self.study, self.review, self.retraining):
            part.show()

    def _show_surface(self) -> None:
        if self.case:
            views.show_surface(self.case)

    def attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except XeLungSegError as error:
            self.logic.error, self.logic.outcome = str(error), ""
        self.refresh()

    def _choose_recipe(self, index: int) -> None:
        recipe = self.ui.recipeSelector.itemData(index) or dialogs.ask_file(_("Recipe"), [".json"])
        self.parameters.recipe = recipe or self.parameters.recipe
        self.results.worker.stop()
        self.refresh()

    def _report(self) -> None:
        if self.case and (path := dialogs.ask_save_path(self.case, "report", "PDF", ".pdf")):
            self.logic.report(self.case.scan, path, self.parameters.recipe, self.study.reader)

    def _open(self, path: str) -> None:
        if path:
            self.logic.open(path)

    def _set_geometry(self) -> None:
        if self.case and (answer := dialogs.ask_geometry(self.case)):
            headers.tell(self.case, *answer)
            self.editor.edit(None)  # Its undo history lies on the old grid.
            self._shown = self._shown and self._shown._replace(grid=None)
            self.logic.announce(outcome=_("Segment again to use this.") if self.case.mask else "")

    def _import(self) -> None:
        if self.case and (path := dialogs.ask_file(_("Mask"))):
            self.logic.import_mask(self.case.scan, path)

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
            self.case.set_sides(self.case.automatic_sides())

    def _export(self) -> None:
        case, chosen = self.case, self.parameters.exportFormat
        if case and (path := dialogs.ask_save_path(case, "mask", chosen.text, chosen.suffix)):
            self.logic.export(case.scan, path, chosen.labels, chosen.profile)
