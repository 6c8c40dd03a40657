"""The simulator's two steps: make a subject from a shape, then scan that subject."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xelungseg.imaging.volume import Volume
from xelungseg.simulation import multislice, radial, scanner
from xelungseg.simulation.anatomy import Chest, make_chest
from xelungseg.simulation.disease import DARK_LUNGS, ventilate
from xelungseg.simulation.export import export
from xelungseg.simulation.fields import log_uniform

SCANNERS = {"multislice": multislice.acquire, "radial": radial.acquire}
RADIAL_SHARE = 0.38


@dataclass(frozen=True, eq=False)
class Subject:
    chest: Chest
    gas: Volume
    severity: float


@dataclass(frozen=True, eq=False)
class SimulatedScan:
    image: Volume
    mask: Volume
    scanner: str
    snr: float


def make_subject(
    shape: Volume,
    rng: np.random.Generator,
    severity: float | None = None,
    typical: bool = False,
    dark_lungs: float = DARK_LUNGS,
) -> Subject:
    chest = make_chest(shape, rng, typical)
    if severity is None:
        severity = max(rng.uniform(-0.08, 1), 0) ** 1.4
    return Subject(chest, chest.volume(ventilate(chest, severity, rng, dark_lungs)), severity)


def scan_subject(
    subject: Subject, rng: np.random.Generator, kind: str | None = None
) -> SimulatedScan:
    """One scan, on a scanner of the given kind or of either."""
    kind = kind or ("radial" if rng.random() < RADIAL_SHARE else "multislice")
    snr = log_uniform(rng, 2, 10) if rng.random() < 0.28 else rng.uniform(10, 50)
    gas = scanner.coil_bias(subject.gas, rng)
    result = export(SCANNERS[kind](gas, subject.chest.labels(), snr, rng), rng)
    return SimulatedScan(result.image, result.mask, kind, snr)
