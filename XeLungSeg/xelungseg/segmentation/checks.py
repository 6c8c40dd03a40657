"""What is refused before and after the network runs, and what a reader is told to look at."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.files import Scan
from xelungseg.imaging.volume import LEFT, RIGHT, Volume

SMALLEST_FIELD_MM, LARGEST_FIELD_MM = 60, 1500
SMALLEST_LITRES = 0.1
USUAL_LITRES = (0.5, 10.0)
LEAST_CONTRAST = 1.15
LEAST_SIDE_SHARE = 0.25


@dataclass(frozen=True)
class Finding:
    code: str
    message: str


def check_scan(scan: Scan) -> None:
    """Refuse a scan whose header cannot be true of a chest, or that holds no signal."""
    field = scan.spacing * scan.voxels.shape
    size = " x ".join(f"{side:.4g}" for side in field)
    placeholder = (
        np.allclose(scan.spacing, 1) and field.min() < 200 and np.abs(scan.affine[:3, 3]).max() <= 1
    )
    if placeholder or field.min() < SMALLEST_FIELD_MM or field.max() > LARGEST_FIELD_MM:
        raise XeLungSegError(
            f"{scan.name} spans {size} mm by its header, which is not a chest. "
            "Save it with its true voxel size and orientation."
        )
    if scan.voxels.max() <= max(scan.voxels.min(), 0):
        raise XeLungSegError(f"{scan.name} is blank. Give a 129Xe ventilation scan.")


def check_result(scan: Scan, sides: Volume) -> None:
    """Refuse a mask that is next to empty, or no brighter than what lies around it."""
    inside = sides.voxels[::2, ::2, ::2] > 0
    signal = scan.voxels[::2, ::2, ::2]
    if sides.litres >= SMALLEST_LITRES:
        around = signal[~inside & (signal != 0)]
        if not around.size or signal[inside].mean() > LEAST_CONTRAST * around.mean():
            return
    raise XeLungSegError(
        f"{scan.name} shows no ventilated lungs. "
        "Check that it is the 129Xe scan, with its true voxel size."
    )


def findings_of(sides: Volume) -> list[Finding]:
    findings = []
    litres = sides.litres
    if not USUAL_LITRES[0] <= litres <= USUAL_LITRES[1]:
        message = f"The mask holds {litres:.2f} L. Check it, and the scan's voxel size."
        findings.append(Finding("unusual-volume", message))
    for side, name in ((LEFT, "left"), (RIGHT, "right")):
        share = sides.with_voxels(sides.voxels == side).litres / litres
        if share < LEAST_SIDE_SHARE:
            message = f"The {name} lung is {share:.0%} of the mask. Check its outline on a 1H scan."
            findings.append(Finding("unequal-lungs", message))
    return findings
