"""What a reader is told to look at."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xelungseg.imaging import geometry, noise
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from xelungseg.segmentation.survey import Survey

LEAST_SNR = 5
USUAL_LITRES = (0.5, 10.0)
LEAST_SHARES = {LEFT: 0.35, RIGHT: 0.4}
"""Of both lungs. The left usually has about 0.46."""
MOST_STRAY_SHARE = 0.03
MOST_CUT_SECTION = 0.6
THICKEST_MM = 18.5
THIN_AND_THICK_MM, MOST_UNLIT_SHARES = (4, 12), (0.05, 0.1)
"""The end slices of a thick stack are dim even in health."""


@dataclass(frozen=True)
class Finding:
    code: str
    message: str


def of_geometry(scan: Scan, has_sides: bool) -> Iterator[Finding]:
    if not scan.knows_spacing:
        yield Finding(
            "no-voxel-size",
            "The header gives no true voxel size, so there is no volume, and the outline is less "
            "exact. Give it with --spacing.",
        )
    if not scan.knows_axes:
        lacking = "" if has_sides else " Left and right are uncertain, so there are no sides."
        yield Finding(
            "orientation-inferred" if has_sides else "no-sides",
            "The header gives no true orientation. By the anatomy, the axes run towards "
            f"{geometry.axes_of(scan.affine)}.{lacking} Confirm or correct that with --axes.",
        )
    if scan.knows_spacing and (step := scan.spacing.max()) > THICKEST_MM:
        yield Finding(
            "thick-slices",
            f"The slices are {step:.0f} mm apart, so many voxels are only partly lung. Check the "
            "first and last slices, and expect a less exact volume.",
        )
    if scan.looks_mirrored:
        message = (
            "The heart seems to lie on the right. If the header is mirrored, so are the sides."
        )
        yield Finding("looks-mirrored", message)


def of_mask(scan: Scan, sides: Volume, has_sides: bool, survey: Survey) -> Iterator[Finding]:
    inside = sides.voxels > 0
    sections = [np.count_nonzero(inside, axis=tuple({0, 1, 2} - {axis})) for axis in range(3)]
    count = int(sections[0].sum())
    litres = count * sides.voxel_litres
    if (snr := noise.snr(scan.voxels, inside)) is not None and snr < LEAST_SNR:
        yield Finding("low-snr", f"The SNR is only {snr:.1f}, so noise may move outline and VDP.")
    if scan.knows_spacing and not USUAL_LITRES[0] <= litres <= USUAL_LITRES[1]:
        message = f"The mask holds {litres:.2f} L. Check it, and the scan's voxel size."
        yield Finding("unusual-volume", message)
    for side, name in ((LEFT, "The left"), (RIGHT, "The right")):
        share = np.count_nonzero(sides.voxels == side) / count
        if share < LEAST_SHARES[side]:
            which = name if has_sides else "One"
            message = f"{which} lung is {share:.0%} of the mask. Check its outline on a 1H scan."
            yield Finding("unequal-lungs", message)
    if (stray := survey.stray_share) > MOST_STRAY_SHARE:
        message = f"Gas equal to {stray:.0%} of the mask lies outside it. Check for missed lung."
        yield Finding("gas-outside", message)
    if any(max(areas[0], areas[-1]) > MOST_CUT_SECTION * areas.max() for areas in sections):
        message = "The scan cuts through the lungs, so the volume is only the part inside it."
        yield Finding("cut-off", message)
    most_unlit = np.interp(scan.spacing.max(), THIN_AND_THICK_MM, MOST_UNLIT_SHARES)
    if (unlit := survey.unlit_share) > most_unlit:
        message = f"{unlit:.0%} of the outline has no gas near it, and rests on shape alone."
        yield Finding("shape-only", f"{message} Check it on a 1H scan.")
