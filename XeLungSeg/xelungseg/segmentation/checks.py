"""What is refused before and after the network runs, and what a reader is told to look at."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import separable
from xelungseg.imaging.files import Scan
from xelungseg.imaging.volume import LEFT, RIGHT, Volume

FIELD_MM = (100, 1500)
THINNEST_FIELD_MM, THICK_SLICE_MM = 60, 5
MOST_CUT_SECTION = 0.6
SMALLEST_LITRES = 0.1
USUAL_LITRES = (0.5, 10.0)
SAMPLING_MM = 7
LEAST_CONTRAST = 1.15
MOST_STRAY_SIGNAL = 0.3
"""The volume of bright signal well clear of the mask, as a share of the mask's."""
LEAST_SIDE_SHARE = 0.25


@dataclass(frozen=True)
class Finding:
    code: str
    message: str


def check_scan(scan: Scan) -> None:
    """Refuse a scan whose header cannot be true of a chest, or that holds no signal."""
    field = scan.spacing * scan.voxels.shape
    size = " x ".join(f"{side:.4g}" for side in field)
    unset = np.allclose(scan.spacing, 1) and np.abs(scan.affine[:3, 3]).max() <= 1
    # A few thick slices may cover part of a chest. A few thin ones have lost their true spacing.
    too_thin = ((field < THINNEST_FIELD_MM) & (scan.spacing < THICK_SLICE_MM)).any()
    too_small = field.max() < FIELD_MM[0] or (unset and field.min() < 200)
    if too_thin or too_small or field.max() > FIELD_MM[1]:
        raise XeLungSegError(
            f"{scan.name} spans {size} mm by its header, which is not a chest. "
            "Save it with its true voxel size and orientation."
        )
    if scan.voxels.max() <= max(scan.voxels.min(), 0):
        raise XeLungSegError(f"{scan.name} is blank. Give a 129Xe ventilation scan.")


def check_result(scan: Scan, sides: Volume) -> None:
    """Refuse a mask that is next to empty, or that does not account for the scan's signal."""
    if sides.litres < SMALLEST_LITRES or not _holds_the_signal(scan, sides):
        raise XeLungSegError(
            f"{scan.name} shows no ventilated lungs. "
            "Check that it is the 129Xe scan, with its true voxel size and orientation."
        )


def _holds_the_signal(scan: Volume, sides: Volume) -> bool:
    """Gas is bright in the lungs and nowhere else. Noise is bright nowhere, and 1H all around."""
    strides = np.maximum(SAMPLING_MM // scan.spacing, 1).astype(int)
    sparse, spacing = tuple(slice(None, None, n) for n in strides), strides * scan.spacing
    signal, inside = scan.voxels[sparse] / scan.voxels.max(), sides.voxels[sparse] > 0
    background = ~inside & (signal != 0)
    if not (inside.any() and background.any()):
        return bool(inside.any())
    smooth = separable.blur(signal, list(SAMPLING_MM / spacing))
    bright, dark = np.quantile(smooth[inside], 0.75), np.quantile(smooth[background], 0.25)
    far = separable.blur(inside, list(8 / spacing)) < 0.02
    stray = np.count_nonzero(far & (smooth > (bright + dark) / 2))
    return bright > LEAST_CONTRAST * dark and stray < MOST_STRAY_SIGNAL * inside.sum()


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
    for axis in range(3):
        sections = np.count_nonzero(sides.voxels, axis=tuple({0, 1, 2} - {axis}))
        if max(sections[0], sections[-1]) > MOST_CUT_SECTION * sections.max():
            message = "The scan cuts through the lungs, so the volume is only the part inside it."
            findings.append(Finding("cut-off", message))
            break
    return findings
