"""What is refused before and after the network runs."""

from __future__ import annotations

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import Volume
from xelungseg.segmentation.survey import Survey

SMALLEST_LITRES = 0.1
LEAST_CONTRAST = 1.15
MOST_STRAY_SIGNAL = 0.3
AIR_HU = (-1100, -700)


def check_scan(scan: Scan) -> None:
    """Refuse a scan that holds no signal, or holds Hounsfield units."""
    low, high = scan.voxels.min(), scan.voxels.max()
    if high <= max(low, 0):
        raise XeLungSegError(f"{scan.name} is blank. Give a 129Xe ventilation scan.")
    if low < AIR_HU[1]:
        sparse = scan.voxels[::3, ::3, ::3]
        is_air = (sparse > AIR_HU[0]) & (sparse < AIR_HU[1])
        if is_air.mean() > 0.1 and np.mean(np.abs(sparse) < 200) > 0.1 and sparse.mean() < -200:
            raise XeLungSegError(f"{scan.name} is a CT scan. Give a 129Xe ventilation scan.")


def check_placed(scan: Scan) -> None:
    """For work that cannot do without true sizes and sides."""
    if not scan.is_placed:
        raise XeLungSegError(
            f"{scan.name} has no true {'orientation' if scan.knows_spacing else 'voxel size'} in "
            "its header. Save it with its true voxel size and orientation."
        )


def check_result(scan: Scan, sides: Volume, survey: Survey) -> None:
    """Refuse a mask that is next to empty, or that does not account for the scan's signal.

    Gas is bright in the lungs and nowhere else. Noise is bright nowhere, and 1H or CT all around.
    """
    is_gas = (
        sides.litres >= SMALLEST_LITRES
        and survey.inside.any()
        and survey.bright > LEAST_CONTRAST * survey.dark
        and survey.stray_share < MOST_STRAY_SIGNAL
        and not survey.shows_a_body(scan.knows_axes)
    )
    if not is_gas:
        raise XeLungSegError(
            f"{scan.name} shows no ventilated lungs, and may be noise, a 1H scan or a CT. "
            "Check that it is the 129Xe scan, with its true voxel size and orientation."
        )
