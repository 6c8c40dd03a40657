"""What the panel's buttons do. Each step starts a job and returns; scripts then call `wait`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from xelungseg.errors import ChoiceError, XeLungSegError
from xelungseg.imaging.files import stem_of
from xelungseg.imaging.provenance import Provenance
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.segments import Labels
from xelungseg.imaging.volume import Volume
from xelungseg.ventilation.recipes import DEFAULT, find
from XeLungSegLib import alignment, dicom_seg, headers, nodes, packages
from XeLungSegLib.case import Case
from XeLungSegLib.nodes import Node
from XeLungSegLib.parameters import Parameters
from XeLungSegLib.worker import Result, Worker

MODEL = "XeLungSeg/Model"
CHOOSE_ONE = "Load it with this panel's Open button, which lets you choose."


class XeLungSegLogic(ScriptedLoadableModuleLogic):
    def __init__(self) -> None:
        super().__init__()
        self.worker = Worker()
        self.activity = self.outcome = self.error = ""
        self.inputs: list[Node] = []
        self.changed: Callable[[], None] = lambda: None
        self.may_replace: Callable[[Case], bool] = lambda case: not case.is_edited
        """Asked when a result arrives, because the reader can paint while the job runs."""
        self.choose: Callable[[ChoiceError], str] = _raise

    def getParameterNode(self) -> Parameters:
        node = super().getParameterNode()
        parameters = Parameters(node)  # type: ignore[call-arg]
        if not node.GetAttribute(MODEL):  # A new scene: closing one clears the attributes.
            node.SetAttribute(MODEL, "set")
            if parameters.model == "bundled":
                parameters.model = slicer.util.settingsValue(MODEL, "bundled")
        return parameters

    @property
    def model(self) -> str:
        return _absolute(self.getParameterNode().model)

    def use_model(self, model: str) -> None:
        """In this scene, and in every new one."""
        self.getParameterNode().model = model = _absolute(model)
        qt.QSettings().setValue(MODEL, model)

    def warm_up(self) -> None:
        if not packages.missing(packages.BASE):
            self.worker.start()

    def load_sample(self) -> None:
        def done(result: Result) -> str:
            self.add_case("Sample 129Xe", result["xenon"], "Sample 1H", result["proton"])
            return "This sample is simulated."

        self.run("Simulating the sample", "sample", done, [])

    def open(self, path: str | Path, series: str | None = None) -> None:
        """Load a file or a DICOM folder with the package's reader."""
        path = Path(path).absolute()
        self.install()

        def done(result: Result) -> str:
            name = stem_of(path)
            provenance = Provenance.from_json(result["provenance"])
            self.add_case(name, result["scan"], f"{name} 1H", result.get("proton"), provenance)
            return ""

        def retry(error: ChoiceError) -> None:
            self.open(path, self.choose(error))

        self.run("Opening", "open_file", done, [], retry, path=str(path), series=series)

    def inspect(self, scan: Node, then: Callable[[], None] = lambda: None) -> None:
        """Compare a volume that Slicer loaded with its file, and mend it if Slicer misread it."""
        case = Case(scan)
        if case.is_inspected:
            then()
            return
        self.install()

        def done(result: Result) -> str:
            provenance = Provenance.from_json(result["provenance"])
            if "scan" in result:
                headers.mend(case, result["scan"], provenance)
            elif provenance.path:
                case.set_provenance(provenance)
            else:
                case.set_provenance(case.provenance)
            then()
            return ""

        is_untouched = not (scan.GetParentTransformNode() or scan.GetModifiedSinceRead())
        self.run(
            "Reading the header",
            "inspect",
            done,
            [scan],
            scan=nodes.volume_of(scan),
            name=scan.GetName(),
            path=case.file,
            as_loaded=bool(case.file and is_untouched),
        )

    def segment(self, scan: Node, model: str = "bundled", device: str = "cpu") -> None:
        self.install(gpu=device == "cuda")
        self.inspect(scan, lambda: self._segment(Case(scan), _absolute(model), device))

    def _segment(self, case: Case, model: str, device: str) -> None:
        image = case.image()

        def done(result: Result) -> str:
            if not case.image().shares_grid_with(image):
                raise XeLungSegError("The scan changed while it was segmented. Segment it again.")
            if not self.may_replace(case):
                return "The corrected mask was kept."
            sides, uncertain = (image.with_voxels(result[n].voxels) for n in ("sides", "uncertain"))
            case.set_result(sides, uncertain, result)
            return ""

        arguments = _for_network(case) | {"model": model, "device": device}
        self.run("Segmenting", "segment", done, [case.scan], **arguments)

    def align(self, scan: Node, proton: Node, kind: str = "rigid", model: str = "bundled") -> None:
        if proton is scan:
            raise XeLungSegError("The 1H scan is the 129Xe scan itself. Choose another.")
        self.install()

        def done(result: Result) -> str:
            alignment.apply(proton, np.array(result["matrix"]))
            return ""

        def start() -> None:
            arguments = _for_network(Case(scan)) | {"model": _absolute(model), "kind": kind}
            moving = alignment.unaligned(proton)
            self.run("Aligning", "align", done, [scan, proton], proton=moving, **arguments)

        self.inspect(scan, start)

    def import_mask(self, scan: Node, path: str | Path) -> None:
        """Make a mask file the corrected mask. One without sides gets the automatic mask's."""
        case = Case(scan)
        self.install()

        def done(result: Result) -> str:
            if not self.may_replace(case):
                return "The corrected mask was kept."
            case.set_sides(result["sides"])
            return f"Imported {path}"

        self.run(
            "Importing",
            "import_mask",
            done,
            [scan],
            path=str(Path(path).absolute()),
            automatic=case.automatic_sides(),
            provenance=case.provenance.to_json(),
        )

    def export(
        self, scan: Node, path: str | Path, labels: Labels = "binary", profile: str | None = None
    ) -> None:
        """Write the corrected mask in the format that the name gives. `.dcm` is DICOM SEG."""
        case, path = Case(scan), Path(path).absolute()
        sides, outcome = case.sides(), f"Saved {path}"
        if not sides.voxels.any():
            raise XeLungSegError("The mask is empty. Paint the lungs, or revert it.")
        if labels == "sides" and not case.provenance.has_sides:
            raise XeLungSegError(
                "Left and right are unknown. Set the orientation, or choose a format without sides."
            )
        if path.suffix.lower() == ".dcm":
            dicom_seg.export(case, sides, path)
            self.announce(outcome=outcome)
            return
        self.install()
        volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        cases = [Case(node) for node in volumes if not node.IsA("vtkMRMLLabelMapVolumeNode")]
        self.run(
            "Exporting",
            "export",
            lambda result: outcome,
            [],
            sides=sides,
            provenance=case.provenance.to_json(),
            path=str(path),
            labels=labels,
            profile=profile,
            scans=[file for each in cases for file in (each.file, each.provenance.path) if file],
        )

    def report(self, scan: Node, path: str | Path, recipe: str = DEFAULT, reader: str = "") -> None:
        """Write the one-page PDF of the corrected mask."""
        case, path = Case(scan), Path(path).absolute()
        sides = case.sides()
        case.check_unwarped()
        self.install(report=True)
        self.run(
            "Writing the report",
            "report",
            lambda result: f"Saved {path}",
            [],
            **_for_network(case),
            sides=sides,
            origin="corrected by the reader" if case.is_edited else "automatic, unedited",
            model=case.record["model"],
            recipe=find(recipe).file or recipe,
            reader=reader,
            path=str(path),
            proton=case.proton and nodes.volume_of(case.proton),
        )

    def cancel(self, outcome: str = "Cancelled.") -> None:
        if self.worker.busy:
            self.worker.stop()
            self.announce(outcome=outcome)
            self.warm_up()

    def wait(self) -> None:
        """Return when the job is over, and raise its error if it had one."""
        while self.worker.busy:
            slicer.app.processEvents()
            qt.QThread.msleep(2)
        if self.error:
            raise XeLungSegError(self.error)

    def announce(self, activity: str = "", outcome: str = "", error: str = "") -> None:
        self.activity, self.outcome, self.error = activity, outcome, error
        self.changed()

    def install(self, gpu: bool = False, report: bool = False, training: bool = False) -> None:
        if packages.ensure(gpu, report, training) and not self.worker.busy:
            self.worker.stop()

    def add_case(
        self,
        name: str,
        scan: Volume,
        proton_name: str,
        proton: Volume | None,
        provenance: Provenance | None = None,
    ) -> Case:
        case = Case(nodes.add_volume(slicer.mrmlScene, name, scan))
        case.set_provenance(provenance or Provenance.of(Scan(scan.voxels, scan.affine)))
        if proton:
            case.pair_with(nodes.add_volume(slicer.mrmlScene, proton_name, proton))
        parameters = self.getParameterNode()
        parameters.scan, parameters.proton = case.scan, case.proton
        return case

    def run(
        self,
        activity: str,
        job: str,
        done: Callable[[Result], str],
        inputs: list[Node],
        retry: Callable[[ChoiceError], None] | None = None,
        /,
        **arguments: Any,
    ) -> None:
        """`done` and `retry` may start another job."""

        def attempt(step: Callable[[], str | None]) -> None:
            try:
                if not all(map(slicer.mrmlScene.IsNodePresent, inputs)):
                    raise XeLungSegError("The scan was removed before the work was done.")
                outcome = step()
                if not self.worker.busy:
                    self.announce(outcome=outcome or "")
            except XeLungSegError as error:
                self.announce(error=str(error).replace("Choose one with --series.", CHOOSE_ONE))

        def failed(error: XeLungSegError) -> None:
            attempt(
                lambda: retry(error) if retry and isinstance(error, ChoiceError) else _raise(error)
            )

        self.worker.run(job, lambda result: attempt(lambda: done(result)), failed, **arguments)
        self.inputs = inputs
        self.announce(activity=activity)


def _raise(error: XeLungSegError) -> NoReturn:
    raise error


def _for_network(case: Case) -> dict[str, Any]:
    scan = nodes.in_world(case.scan, case.image())
    return {"scan": scan, "name": case.scan.GetName(), "provenance": case.provenance.to_json()}


def _absolute(model: str) -> str:
    """The worker has another working folder."""
    return model if model == "bundled" else str(Path(model).absolute())
