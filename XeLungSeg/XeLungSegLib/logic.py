"""What the panel's buttons do. Each step starts a job and returns; scripts then call `wait`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.segments import Labels
from XeLungSegLib import alignment, dicom_seg, nodes, packages
from XeLungSegLib.case import Case
from XeLungSegLib.nodes import Node
from XeLungSegLib.parameters import Parameters
from XeLungSegLib.worker import Result, Worker


class XeLungSegLogic(ScriptedLoadableModuleLogic):
    def __init__(self) -> None:
        super().__init__()
        self.worker = Worker()
        self.activity = self.outcome = self.error = ""
        self.inputs: list[Node] = []
        self.changed: Callable[[], None] = lambda: None
        self.may_replace: Callable[[Case], bool] = lambda case: not case.is_edited
        """Asked when a result arrives, because the reader can paint while the job runs."""

    def getParameterNode(self) -> Parameters:
        return Parameters(super().getParameterNode())  # type: ignore[call-arg]

    def warm_up(self) -> None:
        if not packages.missing(packages.BASE):
            self.worker.start()

    def load_sample(self) -> None:
        def done(result: Result) -> str:
            scan = nodes.add_volume(slicer.mrmlScene, "Sample 129Xe", result["xenon"])
            Case(scan).pair_with(nodes.add_volume(slicer.mrmlScene, "Sample 1H", result["proton"]))
            self.getParameterNode().scan = scan
            return "This sample is simulated."

        self._run("Simulating the sample", "sample", done, [])

    def segment(self, scan: Node, model: str = "bundled", device: str = "cpu") -> None:
        case = Case(scan)
        self._install(gpu=device == "cuda")
        grid = nodes.own_affine(scan), nodes.volume_of(scan).voxels.shape

        def done(result: Result) -> str:
            if (grid[0] != nodes.own_affine(scan)).any() or (
                grid[1] != scan.GetImageData().GetDimensions()
            ):
                raise XeLungSegError("The scan changed while it was segmented. Segment it again.")
            if not self.may_replace(case):
                return "The corrected mask was kept."
            case.remember_source()
            case.set_result(result["sides"].voxels, result)
            return ""

        self._run(
            "Segmenting",
            "segment",
            done,
            [scan],
            scan=nodes.volume_of(scan),
            name=scan.GetName(),
            model=_absolute(model),
            device=device,
            source=case.source,
            as_loaded=case.as_loaded,
        )

    def align(self, scan: Node, proton: Node, kind: str = "rigid", model: str = "bundled") -> None:
        if proton is scan:
            raise XeLungSegError("The 1H scan is the 129Xe scan itself. Choose another.")
        self._install()

        def done(result: Result) -> str:
            alignment.apply(proton, np.array(result["matrix"]))
            return ""

        self._run(
            "Aligning",
            "align",
            done,
            [scan, proton],
            scan=nodes.volume_of(scan),
            proton=alignment.unaligned(proton),
            name=scan.GetName(),
            model=_absolute(model),
            kind=kind,
        )

    def export(self, scan: Node, path: str | Path, labels: Labels = "binary") -> None:
        """Write the corrected mask in the format that the name gives. `.dcm` is DICOM SEG."""
        case, path = Case(scan), Path(path).absolute()
        sides, outcome = case.sides(), f"Saved {path}"
        if not sides.voxels.any():
            raise XeLungSegError("The mask is empty. Paint the lungs, or revert it.")
        if path.suffix.lower() == ".dcm":
            dicom_seg.export(case, sides, path)
            self.report(outcome=outcome)
            return
        self._install()
        volumes = map(Case, slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))
        scans = [each for each in volumes if not each.scan.IsA("vtkMRMLLabelMapVolumeNode")]
        self._run(
            "Exporting",
            "export",
            lambda result: outcome,
            [],
            sides=sides,
            path=str(path),
            labels=labels,
            source=case.source,
            source_affine=case.record["source_affine"],
            inputs=[file for each in scans for file in (each.file, each.source) if file],
        )

    def cancel(self, outcome: str = "Cancelled.") -> None:
        if self.worker.busy:
            self.worker.stop()
            self.report(outcome=outcome)
            self.warm_up()

    def wait(self) -> None:
        """Return when the job is over, and raise its error if it had one."""
        while self.worker.busy:
            slicer.app.processEvents()
            qt.QThread.msleep(2)
        if self.error:
            raise XeLungSegError(self.error)

    def report(self, activity: str = "", outcome: str = "", error: str = "") -> None:
        self.activity, self.outcome, self.error = activity, outcome, error
        self.changed()

    def _install(self, gpu: bool = False) -> None:
        if packages.ensure(gpu):
            self.worker.stop()

    def _run(
        self,
        activity: str,
        job: str,
        done: Callable[[Result], str],
        inputs: list[Node],
        /,
        **arguments: Any,
    ) -> None:
        def finish(result: Result) -> None:
            try:
                if not all(map(slicer.mrmlScene.IsNodePresent, inputs)):
                    raise XeLungSegError("The scan was removed before the work was done.")
                self.report(outcome=done(result))
            except XeLungSegError as error:
                self.report(error=str(error))

        self.worker.run(job, finish, lambda error: self.report(error=error), **arguments)
        self.inputs = inputs
        self.report(activity=activity)


def _absolute(model: str) -> str:
    """The worker has another working folder."""
    return model if model == "bundled" else str(Path(model).absolute())
