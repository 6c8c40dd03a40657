"""Lung shapes: label maps of real lungs, read into one convention."""

from __future__ import annotations

import zlib
from pathlib import Path

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import files
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, bounding_box, has_true_sides

LEFT_UPPER, LEFT_LOWER, RIGHT_UPPER, RIGHT_MIDDLE, RIGHT_LOWER = LOBES = range(1, 6)
SIDE_OF_LOBE = np.array([0, LEFT, LEFT, RIGHT, RIGHT, RIGHT], np.uint8)
HELD_BACK_ONE_IN = 10


def is_held_back(name: str) -> bool:
    """Whether a shape or subject is kept for validation. Only its own name decides."""
    return zlib.crc32(name.encode()) % HELD_BACK_ONE_IN == 0


def find_shapes(folder: Path) -> list[Path]:
    paths = files.images_in(folder)
    if not paths:
        raise XeLungSegError(f"No lung shapes in {folder}. Name a folder of lung label maps.")
    return paths


def held_back_in(folder: Path) -> list[Path]:
    paths = [path for path in find_shapes(folder) if is_held_back(files.stem_of(path))]
    if not paths:
        raise XeLungSegError(
            f"No shape in {folder} is held back, as about one in ten is. Add more shapes."
        )
    return paths


def read_shape(path: Path) -> Volume:
    """Five lobes in RAS order, from a map of lobes (1 to 5) or of sides (1 left, 2 right)."""
    shape = files.read(path).in_ras_order()
    labels = shape.voxels.astype(np.uint8)
    top = labels.max()
    if not 2 <= top <= RIGHT_LOWER or (labels != shape.voxels).any():
        raise XeLungSegError(
            f"{path} is not a lung shape. "
            "Label its lobes 1 to 5, or its left lung 1 and its right 2."
        )
    lobes = labels if top >= RIGHT_MIDDLE else _draw_fissures(labels)
    if not has_true_sides(shape.with_voxels(SIDE_OF_LOBE[lobes])):
        raise XeLungSegError(
            f"{path} does not have a left lung on the left and a right lung on the right. "
            "Check its labels and its header."
        )
    cropped = shape.with_voxels(lobes).crop(bounding_box(lobes))
    return cropped.with_voxels(np.pad(cropped.voxels, 1))


def _draw_fissures(sides: np.ndarray) -> np.ndarray:
    """Split each lung along planes where its fissures usually run."""
    box = bounding_box((sides == 1) | (sides == 2))
    y, z = (
        (np.arange(sides.shape[a]) - box[a].start) / (box[a].stop - box[a].start) for a in (1, 2)
    )
    lower = z < 0.85 - 1.05 * y[:, None]
    left = np.where(lower, LEFT_LOWER, LEFT_UPPER)
    right = np.where(lower, RIGHT_LOWER, np.where(z < 0.52, RIGHT_MIDDLE, RIGHT_UPPER))
    return (sides == 1) * left.astype(np.uint8) + (sides == 2) * right.astype(np.uint8)
