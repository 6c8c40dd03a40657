"""From a scan to its two lungs, through a network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from xelungseg.imaging.volume import LEFT, Volume, bounding_box
from xelungseg.segmentation.cleanup import without_islands
from xelungseg.segmentation.grid import prepare
from xelungseg.segmentation.model import Design

LEARNED_TILT_DEGREES = 12
MOST_PASSES = 3


class Runtime(Protocol):
    device: str

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Logits, channel first, for an image on the network's grid."""


@dataclass(frozen=True, eq=False)
class Prediction:
    sides: Volume
    """Left and right lung, on the scan's grid and in its voxel order."""
    ordered: Volume
    """The same in RAS order, which `box` indexes."""
    box: tuple[slice, ...]
    cavity: np.ndarray
    """The cavity's probability within the box."""

    def doubt(self) -> Volume:
        """On the scan's grid, from 0 where the network is sure to 1 where it is undecided."""
        doubt = np.zeros_like(self.ordered.voxels, np.float32)
        doubt[self.box] = 1 - np.abs(2 * self.cavity - 1)
        return self.ordered.with_voxels(doubt).in_order_of(self.sides.affine)


def predict(scan: Volume, design: Design, runtime: Runtime) -> Prediction:
    """A network with one output does not tell the sides apart, and its mask is all LEFT."""
    ordered = scan.in_ras_order()
    sides = ordered.with_voxels(np.zeros_like(ordered.voxels, np.uint8))
    infer = _infer_oblique if ordered.tilt_degrees > LEARNED_TILT_DEGREES else _infer
    box, cavity, side = infer(ordered, design, runtime)
    sides.voxels[box] = (cavity > 0.5) * (np.uint8(LEFT) + (side > 0))
    return Prediction(scan.with_voxels(sides.in_order_of(scan.affine).voxels), sides, box, cavity)


def _infer(
    scan: Volume, design: Design, runtime: Runtime
) -> tuple[tuple[slice, ...], np.ndarray, np.ndarray]:
    """A box around the lungs, and within it the cavity's probability and the side's logit."""
    centre = None
    for _ in range(MOST_PASSES):
        image, placement = prepare(scan, design.grid, design.normalisation, centre)
        cavity, side = (*runtime(image), np.zeros_like(image))[:2]
        cavity = without_islands(0.5 + 0.5 * np.tanh(0.5 * cavity))
        lungs = cavity > 0.5
        if not lungs.any():
            return (slice(0, 1),) * 3, np.zeros((1, 1, 1)), np.zeros((1, 1, 1))
        if (centre := placement.better_centre(lungs)) is None:
            break
    box = placement.scan_box(bounding_box(lungs))
    return box, placement.to_scan(cavity, box), placement.to_scan(side, box)


def _infer_oblique(
    scan: Volume, design: Design, runtime: Runtime
) -> tuple[tuple[slice, ...], np.ndarray, np.ndarray]:
    """As `_infer`, by way of a copy of the scan on the patient's own axes."""
    from xelungseg.imaging import itk

    upright = itk.upright(scan, 0.75 * design.grid.spacing_mm)
    box, *maps = _infer(upright, design, runtime)
    part = upright.crop(box)
    cavity, side = (itk.resample(part.with_voxels(values), scan).voxels for values in maps)
    return (slice(None),) * 3, cavity, side
