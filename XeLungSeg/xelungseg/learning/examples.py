"""From scans and masks to batches on the network's grid."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np

from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from xelungseg.learning.sources import Source
from xelungseg.segmentation.grid import prepare
from xelungseg.segmentation.model import Design

DEFECT_LEVEL = 0.6


def make_example(scan: Volume, mask: Volume, design: Design) -> np.ndarray:
    """Channels: image, cavity, darkness, left lung, right lung. Without sides, those two are zero.

    Darkness rises from 0 at 60% of the lungs' mean signal to 1 at none.
    """
    image, placement = prepare(scan, design.grid, design.normalisation)
    left, right = (placement.to_grid(mask.voxels == side) for side in (LEFT, RIGHT))
    cavity = left + right
    signal = image ** (1 / design.normalisation.power)
    mean = float((signal * cavity).sum() / (cavity.sum() + 1)) + 1e-6
    darkness = np.maximum(1 - signal / (DEFECT_LEVEL * mean), 0)
    return np.stack([image, cavity, darkness, left * right.any(), right])


def batches(
    source: Source, design: Design, size: int, start: int, threads: int
) -> Generator[np.ndarray, None, None]:
    """The batches of step `start` onwards, made ahead of need in other threads."""

    def make(step: int) -> np.ndarray:
        numbers = range(step * size, (step + 1) * size)
        return np.stack([make_example(*source.draw(number), design) for number in numbers])

    pool = ThreadPoolExecutor(threads)
    try:
        steps = count(start)
        ahead = deque(pool.submit(make, next(steps)) for _ in range(threads + 10))
        for step in steps:
            yield ahead.popleft().result()
            ahead.append(pool.submit(make, step))
    finally:
        pool.shutdown(cancel_futures=True)


def random_crop(batch: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A part of the grid, more often near its middle."""
    slack = np.maximum(np.array(batch.shape[2:]) - shape, 0)
    x, y, z = (slice(s, s + n) for s, n in zip(rng.binomial(slack, 0.5), shape, strict=True))
    return batch[:, :, x, y, z]
