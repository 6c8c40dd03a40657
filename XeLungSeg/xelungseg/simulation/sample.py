"""The sample: one simulated visit of a person with moderate disease, on the mean lung shape."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xelungseg.imaging.volume import Volume
from xelungseg.simulation import mean_shape, radial
from xelungseg.simulation.anatomy import make_chest
from xelungseg.simulation.disease import ventilate
from xelungseg.simulation.proton import proton_image
from xelungseg.simulation.shapes import read_shape

SEED, SEVERITY, SNR = 0, 0.35, 16
PROTOCOL = radial.Protocol(field_mm=400, matrix=64, image_matrix=128, spokes=4915)


class Sample(NamedTuple):
    xenon: Volume
    proton: Volume
    true_mask: Volume


def make_sample() -> Sample:
    rng = np.random.default_rng(SEED)
    chest = make_chest(read_shape(mean_shape.STORED), rng, typical=True)
    gas = chest.volume(ventilate(chest, SEVERITY, rng))
    scan = radial.acquire(gas, chest.labels(), SNR, rng, PROTOCOL)
    xenon, proton = (
        image.with_voxels(np.rint(500 * image.voxels).astype(np.int16))
        for image in (scan.image, proton_image(chest, scan.image, rng))
    )
    return Sample(xenon, proton, scan.mask.with_voxels((scan.mask.voxels > 0).astype(np.uint8)))
