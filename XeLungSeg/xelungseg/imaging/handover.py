"""Volumes on their way between Slicer and its worker, as one uncompressed file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from xelungseg.imaging.volume import Volume

NAME = "volumes.npz"


def leave(folder: Path, volumes: dict[str, Volume]) -> None:
    arrays: dict[str, Any] = {}
    for name, volume in volumes.items():
        arrays |= {name: volume.voxels, f"{name}.affine": volume.affine}
    np.savez(folder / NAME, **arrays)


def take(folder: Path) -> dict[str, Volume]:
    """Read and delete the file, so that no scan lies in a temporary folder longer than it must."""
    with np.load(folder / NAME) as arrays:
        names = [name for name in arrays if not name.endswith(".affine")]
        volumes = {name: Volume(arrays[name], arrays[f"{name}.affine"]) for name in names}
    (folder / NAME).unlink()
    return volumes
