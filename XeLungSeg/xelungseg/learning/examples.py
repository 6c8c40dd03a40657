"""From scans and masks to batches on the network's grid."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np

from xelungseg.imaging.volume import LEFT, RIGHT
from xelungseg.learning.sources import Visit
from xelungseg.segmentation.grid import Placement, prepare
from xelungseg.segmentation.model import Design

DEFECT_LEVEL = 0.6


def make_example(visit: Visit, design: Design, second_pass: bool = False) -> np.ndarray:
    """Channels: image, cavity, darkness, left lung, right lung. Without sides, those two are zero.

    The image is the 1H scan if the visit has one. Darkness rises from 0 at 60% of the lungs' mean
    gas signal to 1 at none. A `second_pass` moves the grid wherever inference would.
    """
    image, placement = prepare(visit.scan, design.grid, design.normalisation)
    left, right = _sides_on(placement, visit)
    lungs = left + right > 0.5
    if second_pass and lungs.any() and (centre := placement.better_centre(lungs)) is not None:
        image, placement = prepare(visit.scan, design.grid, design.normalisation, centre)
        left, right = _sides_on(placement, visit)
    cavity = left + right
    signal = design.normalisation.signal(image)
    mean = float((signal * cavity).sum() / (cavity.sum() + 1)) + 1e-6
    darkness = np.maximum(1 - signal / (DEFECT_LEVEL * mean), 0)
    if visit.proton:
        image, _ = prepare(visit.proton, design.grid, design.normalisation, placement.centre)
    return np.stack([image, cavity, darkness, left * right.any(), right])


def _sides_on(placement: Placement, visit: Visit) -> list[np.ndarray]:
    return [placement.to_grid(visit.mask.voxels == side) for side in (LEFT, RIGHT)]


def batches(
    draw: Callable[[int], Visit], design: Design, first: range, stride: int, threads: int
) -> Generator[tuple[np.ndarray, list[bool]], None, None]:
    """Examples, and which of them are rehearsals, made ahead of need in other threads.

    The first batch is of the scans numbered `first`, and each later one lies `stride` further on.
    """

    def make(offset: int) -> tuple[np.ndarray, list[bool]]:
        visits = {number + offset: draw(number + offset) for number in first}
        examples = [make_example(visit, design, n % 2 == 1) for n, visit in visits.items()]
        return np.stack(examples), [visit.is_rehearsal for visit in visits.values()]

    pool = ThreadPoolExecutor(threads)
    try:
        offsets = count(0, stride)
        ahead = deque(pool.submit(make, next(offsets)) for _ in range(threads + 10))
        for offset in offsets:
            yield ahead.popleft().result()
            ahead.append(pool.submit(make, offset))
    finally:
        pool.shutdown(cancel_futures=True)


def random_crop(batch: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A part of the grid, more often near its middle."""
    slack = np.maximum(np.array(batch.shape[2:]) - shape, 0)
    x, y, z = (slice(s, s + n) for s, n in zip(rng.binomial(slack, 0.5), shape, strict=True))
    return batch[:, :, x, y, z]
