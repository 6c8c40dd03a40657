"""Trains the orientation network: `python -m xelungseg.learning.compass SHAPES OUT.npz`."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from xelungseg.imaging import atomic
from xelungseg.learning.sources import SimulatedScans
from xelungseg.segmentation import compass

SCANS, STEPS, BATCH, HIDDEN = 1600, 2500, 24, 48


def thumbnails(shapes: Path) -> np.ndarray:
    source = SimulatedScans(shapes, seed=0)
    scans = (source.draw(number, proton=False).scan.in_ras_order() for number in range(SCANS))
    return np.array([compass.thumbnail(scan.voxels)[0] for scan in scans])


def fit(cubes: np.ndarray, steps: int = STEPS) -> dict[str, np.ndarray]:
    """Each cube is in RAS order, so of its 48 readings that one must score highest."""
    torch.manual_seed(0)
    examples, readings = torch.from_numpy(cubes), torch.from_numpy(compass.readings())
    first, second = torch.nn.Linear(compass.SIDE**3, HIDDEN), torch.nn.Linear(HIDDEN, 1, bias=False)
    optimiser = torch.optim.AdamW([*first.parameters(), *second.parameters()], weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    truth = torch.full([BATCH], compass.CODES.index("RAS"))
    for _ in range(steps):
        batch = _varied(examples[torch.randint(len(examples), [BATCH]), None]).flatten(1)
        loss = functional.cross_entropy(second(first(batch[:, readings]).relu())[..., 0], truth)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    parts = {"first": first.weight.T.half(), "bias": first.bias, "second": second.weight[0]}
    return {name: part.detach().numpy() for name, part in parts.items()}


def _varied(cubes: torch.Tensor) -> torch.Tensor:
    """Slightly warped, and dimmed in patches."""
    matrices = torch.eye(3, 4) + 0.04 * torch.randn(len(cubes), 3, 4)
    grid = functional.affine_grid(matrices, list(cubes.shape), align_corners=False)
    patches = (1 + 0.35 * torch.randn(len(cubes), 1, 5, 5, 5)).clamp(0, 1.2)
    gain = functional.interpolate(patches, cubes.shape[2:], mode="trilinear")
    return functional.grid_sample(cubes, grid, align_corners=False) * gain


if __name__ == "__main__":
    weights = fit(thumbnails(Path(sys.argv[1])))
    with atomic.staged(Path(sys.argv[2])) as temporary:
        np.savez(temporary, **weights)  # type: ignore[arg-type]
