"""Where the gas goes in a chest, from healthy (severity 0) to severe disease (1)."""

from __future__ import annotations

import numpy as np

from xelungseg.imaging import separable
from xelungseg.imaging.volume import LEFT, RIGHT
from xelungseg.simulation import fields
from xelungseg.simulation.anatomy import ADULT_STEP_MM, Chest
from xelungseg.simulation.fields import log_uniform, sigmoid
from xelungseg.simulation.shapes import LEFT_UPPER, LOBES, RIGHT_UPPER, SIDE_OF_LOBE

LEAST_VENTILATED_SHARE = 0.22
DARK_LUNGS = 0.04
"""The share of people in whom one whole lung takes little or no gas."""


class _Lung:
    """The lung's voxels as a list of points, with what the defects need to know about each."""

    def __init__(self, chest: Chest, rng: np.random.Generator) -> None:
        self.rng, self.axes = rng, chest.axes
        self.index = np.flatnonzero(chest.lobes > 0)
        self.lobe = chest.lobes.take(self.index)
        self.side = SIDE_OF_LOBE.take(self.lobe)
        points = (
            np.array(np.unravel_index(self.index, chest.lobes.shape), np.float32) * ADULT_STEP_MM
        )
        self.points = points
        self.height = (points[2] - points[2].mean()) / points[2].std()
        hila = np.array([np.zeros(3), chest.hila[LEFT], chest.hila[RIGHT]], np.float32).T
        wobble = np.array([self.noise(22) for _ in range(3)])
        offsets = points - hila.take(self.side, axis=1) + rng.uniform(1.5, 4.5) * wobble
        self.reach = np.sqrt((offsets**2).sum(axis=0)) + 1e-3
        self.direction = offsets / self.reach
        inside = separable.blur(chest.lobes > 0, [4, 4, 4]).take(self.index)
        self.rim = np.clip(2 * (1 - inside), 0, 1)

    def noise(self, size_mm: float) -> np.ndarray:
        return fields.smooth_noise(self.rng, self.axes, size_mm).take(self.index)

    def cells(self, size_mm: float) -> np.ndarray:
        """Territories drawn out along the airways, which end at the fissures."""
        squeezed = self.direction * (self.reach * self.rng.uniform(0.3, 0.9) + 25)
        return (
            fields.cells(self.rng, squeezed, size_mm) + 331 * self.lobe.astype(np.int32)
        ) % fields.CELL_COUNT

    def spread(self, gas: np.ndarray, width_mm: float) -> np.ndarray:
        """Gas seeps into a defect's edge during the breath-hold, but never out of the lung."""
        blurred = []
        for values in (gas, np.ones_like(gas)):
            voxels = np.zeros([len(axis) for axis in self.axes], np.float32)
            voxels.put(self.index, values)
            blurred.append(separable.blur(voxels, [width_mm / ADULT_STEP_MM] * 3).take(self.index))
        return blurred[0] / blurred[1]

    def remainder(self) -> float:
        """The share of gas that still reaches a defect: often none."""
        return (
            self.rng.uniform(0, 0.05) if self.rng.random() < 0.45 else self.rng.uniform(0.05, 0.45)
        )


def ventilate(
    chest: Chest, severity: float, rng: np.random.Generator, dark_lungs: float = DARK_LUNGS
) -> np.ndarray:
    """Gas signal on the chest's grid, about 1 in healthy lung."""
    lung = _Lung(chest, rng)
    gas = np.ones(lung.index.size, np.float32)
    for defect in (_wedges, _patches, _blotches, _peripheral, _zonal, _lobar, _slow_filling):
        sicker = gas * defect(lung, severity)
        if np.mean(sicker > 0.3) > LEAST_VENTILATED_SHARE:
            gas = sicker
    if not chest.resected and rng.random() < dark_lungs:
        gas[lung.side == rng.choice([LEFT, RIGHT])] *= max(rng.uniform(-0.08, 0.2), 0)
    if rng.random() < 0.65:
        gas = lung.spread(gas, rng.uniform(1.5, 4.5))
    gas += _hot_spots(lung, gas, severity)
    gas *= _texture(lung, severity)

    signal = np.zeros(chest.lobes.shape, np.float32)
    signal.put(lung.index, gas * (1 - chest.vessels.take(lung.index)))
    # Airways hold pure gas, but a second breath may have washed them out.
    airway_level = log_uniform(rng, 0.5, 4.5) if rng.random() < 0.88 else rng.uniform(0, 0.3)
    level = np.float32(airway_level * np.quantile(gas[::50], 0.7))
    return signal + chest.airways * (level - signal)


def _texture(lung: _Lung, severity: float) -> np.ndarray:
    rng = lung.rng
    depth = (lung.points[1].mean() - lung.points[1]) / 100
    exponent = rng.normal(0.1, 0.12) * depth  # Dependent lung takes more gas.
    exponent += (
        rng.normal(0, 0.04 + 0.14 * severity, len(LOBES) + 1).astype(np.float32).take(lung.lobe)
    )
    for size_mm in (6, 13, 35):
        exponent += rng.uniform(0.02, 0.1 + 0.2 * severity) * lung.noise(size_mm)
    if rng.random() < 0.4:  # The edge fades from motion, and from susceptibility at the diaphragm.
        exponent -= rng.uniform(0, 0.8) * lung.rim * sigmoid(2 * lung.noise(70))
    return np.exp(exponent)


def _wedges(lung: _Lung, severity: float) -> np.ndarray:
    """Segments and subsegments: cones that open from the hilum towards the pleura."""
    rng = lung.rng
    kept = np.ones_like(lung.reach)
    for _ in range(rng.poisson(0.3 + severity * rng.uniform(1, 12))):
        seed = rng.integers(kept.size)
        closeness = lung.direction[:, seed] @ lung.direction
        opening = np.radians(log_uniform(rng, 7, 20 + 25 * severity))
        near = np.flatnonzero((closeness > np.cos(1.4 * opening)) & (lung.lobe == lung.lobe[seed]))
        angle = np.arccos(np.minimum(closeness[near], 1))
        cone = sigmoid((opening - angle) / (opening * rng.uniform(0.02, 0.12)))
        beyond = sigmoid((lung.reach[near] - rng.uniform(0.1, 0.9) * lung.reach[seed]) / 4)
        kept[near] *= 1 - (1 - lung.remainder()) * cone * beyond
    return kept


def _patches(lung: _Lung, severity: float) -> np.ndarray:
    """Small territories that each fill on their own, and fail in clusters."""
    rng = lung.rng
    kept = np.ones_like(lung.reach)
    for size_mm in (rng.uniform(8, 15), rng.uniform(16, 34)):
        if rng.random() < 0.65:
            risk = rng.standard_normal(fields.CELL_COUNT, np.float32).take(lung.cells(size_mm))
            risk += rng.uniform(0, 1.3) * lung.noise(55) + rng.normal(0.25, 0.45) * lung.height
            risk += rng.uniform(0, 1) * lung.rim
            kept *= _worst(lung, risk, severity * rng.uniform(0.05, 0.4), rng.uniform(0.15, 0.7))
    return kept


def _blotches(lung: _Lung, severity: float) -> np.ndarray | float:
    rng = lung.rng
    if rng.random() > 0.5:
        return 1.0
    risk = lung.noise(log_uniform(rng, 8, 20)) + rng.uniform(0, 1.2) * lung.noise(
        rng.uniform(25, 60)
    )
    return _worst(lung, risk, severity * rng.uniform(0.05, 0.5), rng.uniform(0.15, 0.7))


def _peripheral(lung: _Lung, severity: float) -> np.ndarray | float:
    rng = lung.rng
    if rng.random() > 0.5:
        return 1.0
    risk = 3 * lung.rim + lung.reach / 70 + 0.7 * lung.noise(rng.uniform(10, 22)) + lung.noise(60)
    return _worst(lung, risk, (0.1 + severity) * rng.uniform(0.02, 0.2), rng.uniform(0.15, 0.6))


def _zonal(lung: _Lung, severity: float) -> np.ndarray | float:
    """Apices lost to emphysema or cystic fibrosis; less often the bases."""
    rng = lung.rng
    if rng.random() > 0.06 + 0.4 * severity:
        return 1.0
    risk = lung.height * (1 if rng.random() < 0.78 else -1) + rng.normal(0, 0.4) * (
        lung.side == LEFT
    )
    scatter = rng.standard_normal(fields.CELL_COUNT, np.float32).take(
        lung.cells(rng.uniform(9, 25))
    )
    risk += rng.uniform(0.1, 0.7) * scatter + rng.uniform(0.1, 0.35) * lung.noise(35)
    return _worst(lung, risk, rng.uniform(0.02, 0.08 + 0.25 * severity), rng.uniform(0.05, 0.3))


def _lobar(lung: _Lung, severity: float) -> np.ndarray:
    kept = np.ones(len(LOBES) + 1, np.float32)
    for lobe in LOBES:
        if lung.rng.random() < severity * (0.12 if lobe in (LEFT_UPPER, RIGHT_UPPER) else 0.08):
            kept[lobe] = lung.remainder()
    return kept.take(lung.lobe)


def _slow_filling(lung: _Lung, severity: float) -> np.ndarray | float:
    """Regions where gas has come only part of the way from the hilum."""
    rng = lung.rng
    if rng.random() > 0.6 * severity:
        return 1.0
    slow = rng.random(fields.CELL_COUNT) < rng.uniform(0.1, 0.5)
    return np.exp(-lung.reach * slow.take(lung.cells(rng.uniform(35, 80))) / rng.uniform(35, 120))


def _hot_spots(lung: _Lung, gas: np.ndarray, severity: float) -> np.ndarray:
    """Gas diverted into small open pockets, most often amid defects."""
    rng = lung.rng
    extra = np.zeros_like(gas)
    for _ in range(rng.poisson(14 * severity) if rng.random() < 0.45 else 0):
        candidates = rng.integers(gas.size, size=4)
        centre = lung.points[:, candidates[gas[candidates].argmin()], None]
        radius = rng.uniform(3, 9)
        near = slice(*np.searchsorted(lung.points[0], centre[0] + (-2.5 * radius, 2.5 * radius)))
        distances = ((lung.points[:, near] - centre) ** 2).sum(axis=0)
        extra[near] += rng.uniform(0.5, 3) * np.exp(-np.minimum(distances / radius**2, 30))
    return extra


def _worst(lung: _Lung, risk: np.ndarray, share: float, softness: float) -> np.ndarray:
    """Close off the given share of the lung, where the risk is highest."""
    closed = sigmoid((risk - float(np.quantile(risk[::37], 1 - share))) / softness * 2)
    return 1 - (1 - lung.remainder()) * closed
