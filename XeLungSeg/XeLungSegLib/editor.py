"""Slicer's Segment Editor, cut down to what correcting a lung outline needs."""

from __future__ import annotations

from typing import Any

import slicer

from XeLungSegLib.case import Case

EFFECTS = ["Paint", "Erase", "Draw", "Scissors", "Smoothing", "Islands"]
UNDO_STATES = 30
TAG = "XeLungSeg"


class Editor:
    def __init__(self) -> None:
        import qSlicerSegmentationsModuleWidgetsPythonQt as widgets

        self.widget: Any = widgets.qMRMLSegmentEditorWidget()
        widget = self.widget
        self._attach()
        widget.setMRMLScene(slicer.mrmlScene)
        widget.setMaximumNumberOfUndoStates(UNDO_STATES)
        widget.setEffectNameOrder(EFFECTS)
        widget.unorderedEffectsVisible = False
        widget.autoShowSourceVolumeNode = False
        widget.segmentationNodeSelectorVisible = False
        widget.sourceVolumeNodeSelectorVisible = False
        widget.switchToSegmentationsButtonVisible = False
        widget.addRemoveSegmentButtonsVisible = False
        widget.specifyGeometryButtonVisible = False
        widget.show3DButtonVisible = False
        widget.maskingSectionVisible = False
        # When their node is deleted, the hidden selectors would pick another case's.
        for name in ("SegmentationNodeComboBox", "SourceVolumeNodeComboBox"):
            slicer.util.findChild(widget, name).blockSignals(True)
        widget.effectColumnCount = 3
        table = slicer.util.findChild(widget, "SegmentsTableView")
        table.headerVisible = table.statusColumnVisible = False
        table.setMaximumHeight(4 * table.fontMetrics().height() + 12)
        # When ours is the start-up module, some effects register after this.
        self._effects = slicer.qSlicerSegmentEditorEffectFactory.instance()
        self._effects.connect("effectRegistered(QString)", widget.updateEffectList)

    def enter(self) -> None:
        self.widget.installKeyboardShortcuts()

    def exit(self) -> None:
        self.widget.setActiveEffect(None)
        self.widget.uninstallKeyboardShortcuts()
        self.widget.removeViewObservations()

    def cleanup(self) -> None:
        self.exit()
        self.edit(None)
        # Or after Reload, this widget would follow the new one's effect and take its strokes.
        self.widget.setMRMLSegmentEditorNode(None)
        self.widget.setMRMLScene(None)
        self._effects.disconnect("effectRegistered(QString)", self.widget.updateEffectList)

    def edit(self, case: Case | None) -> None:
        mask = case.mask if case else None
        if mask:
            self._attach()
        elif not self.widget.mrmlSegmentEditorNode():
            return
        state = self.widget.mrmlSegmentEditorNode()
        if state.GetSegmentationNode() is not mask:
            self.widget.setActiveEffect(None)
            self.widget.setSegmentationNode(mask)
        if case and mask and state.GetSourceVolumeNode() is not case.scan:
            self.widget.setSourceVolumeNode(case.scan)

    def checkpoint(self, case: Case) -> None:
        """Let Undo bring back the mask as it is now."""
        if case.mask and self.widget.segmentationNode() is case.mask:
            self.widget.saveStateForUndo()

    def _attach(self) -> None:
        node = slicer.mrmlScene.GetSingletonNode(TAG, "vtkMRMLSegmentEditorNode")
        if not node:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(TAG)
            node = slicer.mrmlScene.AddNode(node)
        if self.widget.mrmlSegmentEditorNode() is not node:
            self.widget.setMRMLSegmentEditorNode(node)
