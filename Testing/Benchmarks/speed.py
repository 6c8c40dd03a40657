"""Times XeLungSeg beside the published architecture, on the CPU. Run it on an idle machine.

Every measurement is a process of its own, and this one stays small, so that peak memory is the
child's alone. It needs Linux or macOS.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMAND = Path(sys.executable).with_name("xelungseg")
PUBLISHED = [sys.executable, HERE / "published_vnet.py", "published.safetensors"]
SCAN = "xenon.nii.gz"

OTHER_INPUTS = """
import SimpleITK as sitk
scan = sitk.ReadImage("xenon.nii.gz")
sitk.WriteImage(scan, "128x128x128.nrrd", True)
sitk.WriteImage(sitk.BinShrink(scan, (1, 8, 1)), "128x16x128.nii.gz")
sitk.WriteImage(sitk.Expand(scan, (2, 2, 2)), "256x256x256.nii.gz")
scan.SetDirection(sitk.VersorTransform((0, 0, 1), 0.3).GetMatrix())
sitk.WriteImage(scan, "128x128x128-oblique.nii.gz")
"""
OURS_WARM = """
import SimpleITK, xelungseg
image, segmenter = SimpleITK.ReadImage(sys.argv[1]), xelungseg.Segmenter(device="cpu")
call = lambda: segmenter(image).mask()
"""
PUBLISHED_WARM = f"""
sys.path.append({str(HERE)!r})
import nibabel, numpy, published_vnet
voxels = numpy.asarray(nibabel.load(sys.argv[1]).dataobj)
network = published_vnet.load("published.safetensors")
call = lambda: published_vnet.segment(network, voxels)
"""


def cold(command, repeats):
    """Median seconds and peak megabytes of a whole command."""
    seconds, megabytes = [], []
    for _ in range(repeats):
        Path("mask.nii.gz").unlink(missing_ok=True)
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - start)
        megabytes.append(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
        if status:
            sys.exit(f"{command} failed")
    return statistics.median(seconds), max(megabytes)


def warm(setup, scan, repeats):
    """Median seconds of a call on a scan in memory, after a first call."""
    timing = f"print(statistics.median(timeit.repeat(call, number=1, repeat={repeats + 1})[1:]))"
    code = f"import statistics, sys, timeit\n{setup}\n{timing}"
    return float(subprocess.check_output([sys.executable, "-c", code, scan]))


def ours(scan):
    seconds, megabytes = cold([COMMAND, "segment", scan, "-o", "mask.nii.gz"], 7)
    return seconds, warm(OURS_WARM, scan, 9), megabytes


def show(name, figures):
    print("{:42} {:8.3f} {:8.3f} {:8.0f}".format(name, *figures), flush=True)


def main(repeats):
    for command in (
        [COMMAND, "sample", "-o", "."],
        PUBLISHED,
        [sys.executable, "-c", OTHER_INPUTS],
    ):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    print(f"{'':42} {'Cold s':>8} {'Warm s':>8} {'Peak MB':>8}")
    seconds, megabytes = cold([*PUBLISHED, SCAN, "mask.nii.gz"], repeats)
    theirs = seconds, warm(PUBLISHED_WARM, SCAN, repeats), megabytes
    show("Published V-Net, random weights, 128³", theirs)
    mine = ours(SCAN)
    show("XeLungSeg, 128³", mine)
    show("Ratio", [a / b for a, b in zip(theirs, mine, strict=True)])
    for path in sorted(Path().glob("*x*x*")):
        show(f"XeLungSeg, {path}", ours(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of the published network")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(options.repeats)
