"""Times the panel inside Slicer. Run it like the application's tests, on an idle machine."""

import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import slicer

from XeLungSegLib import layouts
from XeLungSegLib.selftest.retraining import subject
from XeLungSegLib.selftest.user import User, answering, pause, wait_until

MODULE = Path(slicer.util.modulePath("XeLungSeg"))
PREPARE = """
import sys
from pathlib import Path
import numpy as np, SimpleITK as sitk
from xelungseg import Segmenter
from xelungseg.imaging import files, itk
from xelungseg.simulation.sample import make_sample
from xelungseg.study.folder import Study
folder, sample, segmenter = Path(sys.argv[1]), make_sample(), Segmenter()
for kind, volume in (("", sample.xenon), ("-1H", sample.proton)):
    files.write(volume, folder / f"128{kind}.nii.gz")
    sitk.WriteImage(sitk.Expand(itk.to_image(volume), (2, 2, 2)), folder / f"256{kind}.nii.gz")
study = Study.open(folder / "study", create=True)
for n in range(6):
    scan = sample.xenon.with_voxels(np.roll(sample.xenon.voxels, n, axis=0))
    study.add(segmenter(scan), f"s{n}", sample.proton)
"""


def drawn():
    slicer.app.processEvents()
    slicer.app.layoutManager().sliceWidget(layouts.GAS).sliceView().forceRender()


def timed(user, action):
    """Until the work is over and the gas view has drawn it."""
    start = time.perf_counter()
    action()
    wait_until(lambda: not user.logic.worker.busy)
    drawn()
    seconds = time.perf_counter() - start
    assert not user.logic.error, user.logic.error
    pause(1)
    return seconds


def show(name, *seconds):
    print(f"TIME {name:50} {statistics.median(seconds):7.3f} s", flush=True)


def start_up():
    """The module's imports and its entry file, with Slicer's own libraries loaded already."""
    loaded = {n: sys.modules.pop(n) for n in list(sys.modules) if n.lower().startswith("xelungseg")}
    start = time.perf_counter()
    exec(compile(MODULE.read_bytes(), MODULE, "exec"), {"__name__": "timed"})
    show("Loading the module", time.perf_counter() - start)
    sys.modules.update(loaded)


def stroke_to_vdp(user, number):
    """From the moment that the editor has applied a stroke to the new figure in the panel."""
    moments, mask = [], user.case.mask
    event = slicer.vtkSegmentation.SourceRepresentationModified
    tag = mask.AddObserver(event, lambda *_: moments.append(time.perf_counter()))
    results, update = user.panel.results, user.panel.results.show
    shown = []
    results.show = lambda *arguments: (update(*arguments), shown.append(time.perf_counter()))
    user.stroke("Paint", "left_lung", (0.3, 0.05 + 0.03 * number), (0.7, 0.05 + 0.03 * number))
    mask.RemoveObserver(tag)
    results.show = update
    pause(0.5)
    return next(moment for moment in shown if moment > moments[-1]) - moments[-1]


def from_file_to_study(user, folder, size):
    ui, results = user.ui, user.panel.results
    show(f"{size}³: Open file", timed(user, lambda: user.logic.open(folder / f"{size}.nii.gz")))
    user.open(folder / f"{size}-1H.nii.gz")
    timed(user, ui.segmentButton.click)
    assert user.case.proton
    show(f"{size}³: Align 1H", timed(user, ui.alignButton.click))
    with answering(subject("s0")):
        show(f"{size}³ with 1H: Save for training", timed(user, ui.saveButton.click))
    results.worker.stop()
    user.panel.parameters.recipe, start = "duke-vent", time.perf_counter()
    wait_until(lambda: results.current.recipe == "duke-vent")
    show(f"{size}³: VDP with N4", time.perf_counter() - start)
    user.panel.parameters.recipe = "threshold-60"


def main(folder):
    start_up()
    subprocess.run([sys.executable, "-c", PREPARE, folder], cwd=MODULE.parent, check=True)
    slicer.util.mainWindow().resize(1600, 1000)
    user = User()
    ui = user.ui
    for size in ("128", "256"):
        slicer.mrmlScene.Clear()
        pause()
        user.open(folder / f"{size}.nii.gz")
        user.logic.worker.stop()
        show(f"{size}³: Segment, with no worker running", timed(user, ui.segmentButton.click))
        show(f"{size}³: Segment, warm", *(timed(user, ui.segmentButton.click) for _ in range(5)))
        show(f"{size}³: stroke to VDP", *(stroke_to_vdp(user, n) for n in range(5)))
        scan = user.case.scan
        show(f"{size}³: export", timed(user, lambda: user.logic.export(scan, folder / "m.nii.gz")))  # noqa: B023
        show(f"{size}³: report", timed(user, lambda: user.logic.report(scan, folder / "r.pdf")))  # noqa: B023
    slicer.mrmlScene.Clear()
    pause()
    timed(user, lambda: user.panel.review.open_study(str(folder / "study")))
    show(
        "128³ with 1H: Accept to the next case",
        *(timed(user, ui.acceptButton.click) for _ in range(5)),
    )
    from_file_to_study(user, folder, "128")
    if importlib.util.find_spec("torch"):
        ui.studySection.collapsed, start = False, time.perf_counter()
        ui.retrainButton.click()
        wait_until(lambda: ui.curveLabel.visible)
        show("5 cases of 128³: Retrain to the first step", time.perf_counter() - start)
        seconds = (timed(user, ui.segmentButton.click) for _ in range(5))
        show("128³: Segment, while retraining", *seconds)
        ui.stopButton.click()
    from_file_to_study(user, folder, "256")
    user.panel.study.take("", {"rows": [], "models": [], "unfinished": None})
    slicer.mrmlScene.Clear()


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
