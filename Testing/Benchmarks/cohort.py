"""Times a mixed cohort, a killed and rerun one, and a large scan under a memory cap. Linux only."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = Path(sys.executable).with_name("xelungseg")
CAP_BYTES = 1500 * 2**20
LARGE = """
import SimpleITK as sitk
scan = sitk.ReadImage("xenon.nii.gz")
for side in (128, 276, 512):
    grid = sitk.Image([side] * 3, sitk.sitkInt16)
    grid.SetOrigin(scan.GetOrigin())
    grid.SetDirection(scan.GetDirection())
    grid.SetSpacing([400 / side] * 3)
    sitk.WriteImage(sitk.Resample(scan, grid), f"{side}.nii.gz")
"""


def run(*arguments, cap=None, kill_after=None):
    """Seconds, peak megabytes and the exit status."""
    limit = cap and (lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)))
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([COMMAND, *arguments], preexec_fn=limit, **quiet)
    if kill_after:
        time.sleep(kill_after)
        process.kill()
    _, status, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, status


def cohort(scans):
    paths = sorted(scans.rglob("*.nii.gz"))[:195]
    Path("in").mkdir()
    for path in paths:
        Path("in", path.name).symlink_to(path)
    for number in range(5):
        Path(f"in/{number}-broken.nii.gz").write_bytes(paths[0].read_bytes()[: 500 * number])
    few = run("segment", *sorted(Path("in").iterdir())[:40], "-o", "few")
    seconds, megabytes, _ = run("segment", "in", "-o", "out")
    count = len(paths) + 5
    print(f"{count} scans: {count / seconds:.1f} a second, {megabytes:.0f} MB")
    print(f"40 scans: {few[1]:.0f} MB")
    table = Path("out").rename("first").joinpath("segmentations.csv").read_text()
    run("segment", "in", "-o", "out", kill_after=seconds / 2)
    rest = run("segment", "in", "-o", "out")[0]
    same = table == Path("out/segmentations.csv").read_text()
    print(f"{table.count(',failed,')} failed")
    print(f"Killed halfway: {rest:.0f} s more, the same table: {same}")


def large():
    run("sample", "-o", ".")
    subprocess.run([sys.executable, "-c", LARGE], check=True)
    for side, cap in ((128, CAP_BYTES), (276, CAP_BYTES), (512, None)):
        seconds, megabytes, status = run("segment", f"{side}.nii.gz", "-o", "m.nii.gz", cap=cap)
        print(f"{side}³: {seconds:.1f} s, {megabytes:.0f} MB, exit status {status}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "scans", type=Path, help="the images/ folder that `xelungseg simulate` wrote"
    )
    folder = parser.parse_args().scans.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        cohort(folder)
        large()
