"""Airways and vessels, which the shapes lack. Positions are millimetres from the grid's corner."""

from __future__ import annotations

import numpy as np

from xelungseg.imaging import separable
from xelungseg.imaging.volume import LEFT, RIGHT, bounding_box
from xelungseg.simulation.shapes import LEFT_LOWER, LOBES


def landmarks(
    sides: np.ndarray, step: float, rng: np.random.Generator
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Each lung's hilum, and the carina: found in the gap between the lungs."""
    box = bounding_box(sides)
    level = int(box[2].stop - rng.uniform(0.26, 0.38) * (box[2].stop - box[2].start))
    carina = _in_mediastinum(sides, level, step) + rng.normal(0, (2, 5, 0))
    hila = {}
    for side, offset in (
        (LEFT, (-40, -6, -rng.uniform(30, 48))),
        (RIGHT, (28, -2, -rng.uniform(26, 50))),
    ):
        points = _sparse_points(sides == side, step)
        aim = carina + offset + rng.normal(0, 3, 3)
        hila[side] = points[np.argmin((((points - aim) * (1, 2.5, 2.5)) ** 2).sum(axis=1))]
    return hila, carina


def airways(
    lobes: np.ndarray,
    step: float,
    carina: np.ndarray,
    hila: dict[int, np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The share of each voxel that is airway, and where the trachea and main bronchi are."""
    filled = np.zeros(lobes.shape, np.float32)
    radius = rng.uniform(6, 10.5)
    rise = np.array([rng.normal(-0.02, 0.05), rng.uniform(0.05, 0.4), 1])
    neck = carina + 75 * rise
    _tube(filled, step, carina, neck, radius)
    _tube(filled, step, neck, neck + rng.uniform(10, 110) * (rise + rng.normal(0, 0.1, 3)), radius)
    for side, hilum in hila.items():
        if not lobes[(lobes > LEFT_LOWER) == (side == RIGHT)].any():
            hilum = carina + 0.3 * (hilum - carina)  # The stump of a resected lung.
        bend = (carina + hilum) / 2 + (0, 0, -rng.uniform(0, 10))
        _tube(filled, step, carina, bend, 0.75 * radius)
        _tube(filled, step, bend, hilum, 0.68 * radius)
    central = filled > 0.5
    for lobe in LOBES:
        points = _sparse_points(lobes == lobe, step)
        if len(points):
            hilum = hila[LEFT if lobe <= LEFT_LOWER else RIGHT]
            fork = hilum + rng.uniform(0.3, 0.5) * (points.mean(axis=0) - hilum)
            _tube(filled, step, hilum, fork, 0.45 * radius)
            for end in points[rng.integers(len(points), size=3)]:
                _tube(
                    filled, step, fork, fork + rng.uniform(0.2, 0.5) * (end - fork), 0.25 * radius
                )
    return filled, central


def vessels(
    sides: np.ndarray, step: float, hila: dict[int, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """The share of each voxel that is blood: trees from the hila that thin as they fork."""
    blood = np.zeros(sides.shape, np.float32)
    for side, hilum in hila.items():
        points = _sparse_points(sides == side, step)
        if not len(points):
            continue
        nodes = np.vstack([hilum + rng.normal(0, 7, 3), rng.choice(points, 170)])
        reach = np.linalg.norm(nodes - nodes[0], axis=1)
        nodes, reach = nodes[np.argsort(reach)], np.sort(reach)
        cost = np.linalg.norm(nodes[:, None] - nodes, axis=2) + 0.75 * reach
        cost[np.triu_indices(len(nodes))] = np.inf
        parents = cost.argmin(axis=1)
        served = np.ones(len(nodes))
        for node in range(len(nodes) - 1, 0, -1):
            served[parents[node]] += served[node]
        spans = (nodes[parents] - nodes)[1:]
        along = nodes[1:] + np.linspace(0, 1, 16)[:, None, None] * spans
        share = 3.0 * served[1:] ** 0.75 * np.linalg.norm(spans, axis=1) / 16 / step**3
        index = np.clip(np.rint(along / step).astype(int), 0, np.array(sides.shape) - 1)
        np.add.at(
            blood, tuple(np.moveaxis(index, -1, 0)), np.tile(share, (16, 1)).astype(np.float32)
        )
    return np.minimum(separable.blur(blood * np.float32(rng.uniform(0.6, 3)), [0.65] * 3), 1)


def _sparse_points(region: np.ndarray, step: float) -> np.ndarray:
    return np.argwhere(region[::2, ::2, ::2]) * (2 * step)


def _in_mediastinum(sides: np.ndarray, level: int, step: float) -> np.ndarray:
    section = sides[:, :, level - 1 : level + 2].max(axis=2)
    upper = bounding_box(sides[:, :, level:])
    middle = np.array([(part.start + part.stop - 1) / 2 for part in upper[:2]])
    crowding = separable.blur((section > 0)[..., None], [2.5, 2.5, 0])[..., 0]
    offsets = np.indices(section.shape) - middle[:, None, None]
    cost = crowding + (offsets[0] * step / 40) ** 2 + (offsets[1] * step / 25) ** 2
    return np.array([*np.unravel_index(cost.argmin(), cost.shape), level]) * step


def _tube(
    filled: np.ndarray, step: float, start: np.ndarray, end: np.ndarray, radius: float
) -> None:
    low = np.maximum((np.minimum(start, end) - radius) / step - 1, 0).astype(int)
    high = np.clip((np.maximum(start, end) + radius) / step + 2, low, filled.shape).astype(int)
    box = tuple(map(slice, low, high))
    offsets = [index * step - origin for index, origin in zip(np.ogrid[box], start, strict=True)]
    span = end - start
    along = sum(o * s for o, s in zip(offsets, span, strict=True)) / (span @ span + 1e-6)
    along = np.clip(along, 0, 1)
    distance = np.sqrt(sum((o - along * s) ** 2 for o, s in zip(offsets, span, strict=True)))
    filled[box] = np.maximum(filled[box], np.clip((radius - distance) / step + 0.5, 0, 1))
