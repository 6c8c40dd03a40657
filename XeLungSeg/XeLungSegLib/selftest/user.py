"""A stand-in for the reader, not for Slicer: it clicks, paints and answers real dialogs."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer

from XeLungSegLib import layouts
from XeLungSegLib.case import Case


def pause(seconds: float = 0.25) -> None:
    """Let timers fire and views draw."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        slicer.app.processEvents()
        qt.QThread.msleep(5)


def wait_until(condition: Callable[[], Any], seconds: float = 120) -> None:
    end = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > end:
            raise TimeoutError(f"Nothing happened for {seconds} s.")
        pause(0.005)


@contextmanager
def answering(*answers: Callable[[Any], None]) -> Iterator[None]:
    """Answer, in turn, the modal dialogs that must open within this block."""
    left = list(answers)

    def look() -> None:
        if left and (dialog := slicer.app.activeModalWidget()):
            left.pop(0)(dialog)

    timer = qt.QTimer()
    timer.connect("timeout()", look)
    timer.start(20)
    native = qt.Qt.AA_DontUseNativeDialogs
    before = slicer.app.testAttribute(native)
    qt.QCoreApplication.setAttribute(native, True)
    try:
        yield
    finally:
        timer.stop()
        qt.QCoreApplication.setAttribute(native, before)
    if left:
        raise AssertionError("A question was not asked.")


def yes(box: Any) -> None:
    box.button(qt.QMessageBox.Yes).click()


def no(box: Any) -> None:
    box.button(qt.QMessageBox.No).click()


def naming(path: Path) -> Callable[[Any], None]:
    def answer(dialog: Any) -> None:
        slicer.util.findChild(dialog, "fileNameEdit").text = str(path)
        dialog.accept()

    return answer


class User:
    def __init__(self) -> None:
        slicer.util.selectModule("XeLungSeg")
        self.panel = slicer.util.getModuleWidget("XeLungSeg")
        self.ui, self.logic = self.panel.ui, self.panel.logic
        self.editor = self.panel.editor.widget

    @property
    def case(self) -> Case:
        return self.panel.case

    def click(self, button: Any) -> None:
        """Click, and wait for the work to end well."""
        self.start(button)
        self.logic.wait()
        pause()

    def start(self, button: Any) -> None:
        if not (button.enabled and button.visible):
            raise AssertionError(f"{button.text} cannot be clicked.")
        button.click()

    def open(self, path: Path) -> None:
        slicer.util.loadVolume(str(path))
        pause()
        self.logic.wait()
        pause()

    def stroke(self, effect: str, segment: str, start: Any, end: Any, view: str = "") -> None:
        """Drag a brush between two points, given as shares of the view's width and height."""
        self.editor.setCurrentSegmentID(segment)
        self.editor.setActiveEffectByName(effect)
        widget = slicer.app.layoutManager().sliceWidget(view or layouts.GAS)
        size = np.array(widget.mrmlSliceNode().GetDimensions()[:2])
        start, end = ([int(n) for n in size * point] for point in (start, end))
        slicer.util.clickAndDrag(widget, start=start, end=end, steps=6)
        pause()
        self.editor.setActiveEffect(None)

    def export(self, path: Path, kind: Any) -> None:
        self.ui.formatSelector.currentText = kind.label()
        pause(0.05)
        with answering(naming(path)):
            self.click(self.ui.exportButton)
