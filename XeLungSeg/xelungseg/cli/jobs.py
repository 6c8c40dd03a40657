"""What Slicer can ask of its worker. Arguments and results are volumes or plain JSON values."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import atomic, files
from xelungseg.imaging.segments import Labels
from xelungseg.imaging.volume import Volume
from xelungseg.segmentation.model import Model

if TYPE_CHECKING:
    from xelungseg.imaging.registration import Kind
    from xelungseg.segmentation.segmenter import Segmenter

Result = dict[str, Any]


def segmenter(model: str, device: str) -> Segmenter:
    return _loaded(model, device, Model.load(model).name)


@lru_cache(1)
def _loaded(model: str, device: str, weights: str) -> Segmenter:
    """`weights` is in the cache's key, so that a folder with new contents is loaded anew."""
    from xelungseg.segmentation.segmenter import Segmenter

    return Segmenter(model, device)


def sample() -> Result:
    from xelungseg.simulation.sample import make_sample

    made = make_sample()
    return {"xenon": made.xenon, "proton": made.proton}


def segment(
    scan: Volume, name: str, model: str, device: str, source: str | None, as_loaded: bool
) -> Result:
    """`source` is the scan's file. A scan still `as_loaded` is refused if that file would be."""
    stored = None
    try:
        stored = files.read(source) if source else None
    except XeLungSegError:
        if as_loaded:
            raise
    result = segmenter(model, device)(files.read(scan, name))
    order = stored.affine.tolist() if stored else None
    return {"sides": result.sides, "source_affine": order, **result.summary()}


def align(scan: Volume, proton: Volume, name: str, model: str, kind: Kind) -> Result:
    from xelungseg.imaging import registration

    cavity = segmenter(model, "cpu")(files.read(scan, name)).sides
    return {"matrix": registration.align(files.read(proton, "The 1H scan"), cavity, kind).tolist()}


def export(
    sides: Volume,
    path: str,
    labels: Labels,
    source: str | None,
    source_affine: list[list[float]] | None,
    inputs: list[str],
) -> Result:
    """Slicer reverses some files' slices as it loads them. The mask goes back as they were."""
    atomic.protect_inputs([Path(path)], map(Path, [*inputs, source] if source else inputs))
    like = None
    if source_affine:
        turned = sides.in_order_of(np.array(source_affine))
        if turned.shares_grid_with(Volume(turned.voxels, np.array(source_affine))):
            sides = turned
    with suppress(XeLungSegError):  # The file may have been moved or changed since.
        if source and sides.shares_grid_with(stored := files.read(source)):
            like, sides = stored, stored.with_voxels(sides.voxels)
    files.write(sides, Path(path), like, overwrite=True, labels=labels, reviewed=True)
    return {}


JOBS: dict[str, Callable[..., Result]] = {
    "sample": sample,
    "segment": segment,
    "align": align,
    "export": export,
}
