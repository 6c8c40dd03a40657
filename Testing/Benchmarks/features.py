"""Times every feature as a command and in Python, on a small and a large scan made from a seed.

If SLICER names the application, slicer_speed.py then times the panel. Run it on an idle machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from scipy.io import savemat

import xelungseg
from xelungseg.imaging import files, geometry, registration
from xelungseg.learning.training import train
from xelungseg.simulation import mean_shape, radial
from xelungseg.simulation.proton import proton_image
from xelungseg.simulation.shapes import read_shape
from xelungseg.simulation.simulator import make_subject

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "Backend"))
import dicom_files  # noqa: E402

MATRICES = {"Small": (64, 64), "Large": (96, 224)}
"""As acquired, and as shown."""
N4 = "duke-vent"


def write_inputs(folder, acquired, shown, rng):
    subject = make_subject(read_shape(mean_shape.STORED), rng, typical=True)
    protocol = radial.Protocol(400, acquired, shown, acquired**2)
    simulate = partial(radial.acquire, subject.gas, subject.chest.labels(), 15, rng, protocol)
    made = simulate()
    scan, proton = (
        image.with_voxels(np.rint(500 * image.voxels).astype(np.int16))
        for image in (made.image, proton_image(subject.chest, made.image, rng))
    )
    for name in ("scan.nii.gz", "scan.nrrd", "scan.mha", "site/images/a.nii.gz"):
        files.write(scan, folder / name)
    for name in ("mask.nii.gz", "site/masks/a.nii.gz"):
        files.write(made.mask, folder / name)
    files.write(proton, folder / "proton.nii.gz")
    savemat(folder / "scan.mat", {"scan": scan.voxels}, do_compression=True)
    dicom_files.save(dicom_files.single_frames(scan), folder / "dicom")
    dicom_files.save([dicom_files.enhanced(dicom_files.single_frames(scan))], folder / "enhanced")
    nibabel.save(nibabel.AnalyzeImage(scan.voxels, scan.affine), folder / "scan.hdr")
    frames = dicom_files.single_frames(scan)
    [syntax] = {dicom_files.compressed(each, "JPEG2000", folder / "frame.dcm") for each in frames}
    dicom_files.save(frames, folder / "jpeg2000", syntax)
    return scan, proton, made.mask, simulate


def features(scan, proton, mask, simulate):
    """Name, the command's arguments and the Python call. Either may be missing."""
    segment, measure, result = xelungseg.segment, xelungseg.measure, xelungseg.segment("dicom")
    for name in ("scan.nii.gz", "scan.nrrd", "scan.mha", "dicom", "enhanced", "jpeg2000"):
        yield f"Segment {name}", f"segment {name} -o out.nii.gz", lambda name=name: segment(name)
    spacing, axes = scan.spacing.tolist(), geometry.axes_of(scan.affine)
    told = f"--spacing {' '.join(map(str, spacing))} --axes {axes}"
    for name in ("scan.mat", "scan.hdr"):
        call = partial(segment, name, spacing=spacing, axes=axes)
        yield f"Segment {name}", f"segment {name} -o out.nii.gz {told}", call
    yield "Save a mask", None, lambda: result.save("out.nii.gz")
    yield "Save for XIPline", None, lambda: result.save("out.mat", profile="xipline")
    pair = ("scan.nii.gz", "mask.nii.gz")
    command = "measure " + " ".join(pair)
    yield "Measure", command, lambda: measure(*pair)
    yield "Measure with N4", f"{command} --recipe {N4}", lambda: measure(*pair, N4)
    yield (
        "Report with 1H",
        f"{command} --report out.pdf --proton proton.nii.gz",
        lambda: measure(*pair).report("out.pdf", "proton.nii.gz"),
    )
    yield "Align 1H", None, lambda: registration.align(proton, mask)
    yield "Add to a study", f"add study {' '.join(pair)} --subject a", None
    yield "Evaluate one case", "evaluate site", None
    yield "Simulate a scan", None, simulate


def median(call, repeats=3):
    return statistics.median(timeit.repeat(call, number=1, repeat=repeats))


def command_seconds(arguments):
    command = [Path(sys.executable).with_name("xelungseg"), *arguments.split()]
    return median(lambda: subprocess.run(command, check=True, capture_output=True))


def training_step():
    moments = []
    train(
        Path("site"),
        Path("model"),
        start="bundled",
        steps=24,
        report=lambda run, *_: moments.append(run.seconds),
    )
    return (moments[19] - moments[3]) / 16


def main(seed, scratch):
    rows = {}
    for size, matrices in MATRICES.items():
        rng = np.random.default_rng(seed)
        inputs = write_inputs(scratch / size, *matrices, rng)
        os.chdir(scratch / size)
        for name, command, call in features(*inputs):
            rows.setdefault(name, []).extend(
                [command and command_seconds(command), call and median(call)]
            )
        rows.setdefault("A fine-tuning step", []).extend([None, training_step()])
    columns = [f"{shown}³ {way}" for _, shown in MATRICES.values() for way in ("command", "Python")]
    print(f"| Seconds | {' | '.join(columns)} |\n|---|---|---|---|---|")
    for name, seconds in rows.items():
        print(f"| {name} | {' | '.join(f'{s:.2f}' if s else '' for s in seconds)} |", flush=True)
    if slicer := os.environ.get("SLICER"):
        module = ["--additional-module-paths", HERE.parents[1] / "XeLungSeg"]
        script = ["--python-script", HERE / "slicer_speed.py"]
        subprocess.run([slicer, "--no-splash", "--testing", *module, *script], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args().seed, Path(folder))
