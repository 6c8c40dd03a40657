"""What Slicer can ask of its worker. Arguments and results are volumes or plain JSON values."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from xelungseg.cli import study_jobs, training_jobs
from xelungseg.errors import XeLungSegError
from xelungseg.imaging import atomic, files, masks
from xelungseg.imaging.provenance import Provenance
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.segments import Labels
from xelungseg.imaging.volume import Volume
from xelungseg.measurement import measured
from xelungseg.segmentation.checks import check_placed, check_scan
from xelungseg.segmentation.model import Model
from xelungseg.segmentation.placement import doubted, placed
from xelungseg.ventilation import recipes
from xelungseg.ventilation.measures import measures_of

if TYPE_CHECKING:
    from xelungseg.imaging.registration import Kind
    from xelungseg.segmentation.result import Segmentation
    from xelungseg.segmentation.segmenter import Segmenter

Result = dict[str, Any]


def segmenter(model: str, device: str) -> Segmenter:
    return _loaded(model, device, Model.load(model).name)


@lru_cache(1)
def _loaded(model: str, device: str, weights: str) -> Segmenter:
    """`weights` is in the cache's key, so that a folder with new contents is loaded anew."""
    from xelungseg.segmentation.segmenter import Segmenter

    return Segmenter(model, device)


def warm_up() -> None:
    """Load the bundled model, unless a model is loaded."""
    if not _loaded.cache_info().currsize:
        with suppress(XeLungSegError, ImportError):  # The first job that needs it will say why.
            segmenter("bundled", "cpu")


def sample() -> Result:
    from xelungseg.simulation.sample import make_sample

    made = make_sample()
    return {"xenon": made.xenon, "proton": made.proton}


def open_file(path: str, series: str | None) -> Result:
    """The scan upright and at true size, with its 1H scan if one came with it."""
    scan = files.read(path, series=series)
    result = _upright(scan, series)
    if scan.read_proton:
        with suppress(XeLungSegError):  # The gas scan does not depend on it.
            proton = files.checked(scan.read_proton())
            if proton.is_placed:
                result["proton"] = proton
            elif proton.as_stated(proton.voxels).shares_grid_with(scan.as_stated(scan.voxels)):
                result["proton"] = proton.as_stated(proton.voxels)
    return result


def inspect(scan: Volume, name: str, path: str | None, as_loaded: bool) -> Result:
    """For a volume that Slicer loaded: where it came from, and a better reading if we have one.

    A scan that is no longer `as_loaded` is the user's own version of its file, and stands.
    """
    seen, stored = files.read(scan, name), None
    try:
        stored = files.read(path) if path else None
    except XeLungSegError:
        if as_loaded:
            raise
    if stored and as_loaded:
        turned = seen.in_order_of(stored.affine)
        is_same = turned.shares_grid_with(stored) and np.allclose(turned.voxels, stored.voxels)
        if not (is_same and doubted(stored).is_placed):
            return _upright(stored)
    elif not seen.is_placed or seen.stated is not None:
        return _upright(replace(seen, path=stored.path if stored else None))
    if stored:
        stored = replace(stored, affine=stored.as_stated(stored.voxels).affine)
        seen = replace(stored, knows_spacing=True, knows_axes=True)
    return {"provenance": Provenance.of(seen).to_json()}


def _upright(scan: Scan, series: str | None = None) -> Result:
    check_scan(scan)
    scan, has_sides = placed(scan)
    return {"scan": scan, "provenance": Provenance.of(scan, series, has_sides).to_json()}


def _as_known(scan: Volume, name: str, known: Provenance) -> Scan:
    seen = files.read(scan, name)
    check_placed(seen)
    is_told = known.knows_axes and not np.allclose(known.affine, known.stated, atol=1e-3)
    seen = replace(seen, knows_spacing=known.knows_spacing, knows_axes=known.knows_axes)
    return replace(seen, axes_were_told=is_told)


def _segmented(scan: Volume, name: str, provenance: str, model: str, device: str) -> Segmentation:
    return segmenter(model, device)(_as_known(scan, name, Provenance.from_json(provenance)))


def segment(scan: Volume, name: str, provenance: str, model: str, device: str) -> Result:
    result = _segmented(scan, name, provenance, model, device)
    if Provenance.from_json(provenance).knows_axes and not result.scan.knows_axes:
        raise XeLungSegError(
            f"{name} does not lie as a chest does. Check its transform, or load it with Open."
        )
    return {"sides": result.sides, "uncertain": result.uncertain, **result.summary()}


def align(
    scan: Volume, name: str, provenance: str, proton: Volume, model: str, kind: Kind
) -> Result:
    from xelungseg.imaging import registration

    cavity = scan.with_voxels(_segmented(scan, name, provenance, model, "cpu").sides.voxels)
    return {"matrix": registration.align(files.read(proton, "The 1H scan"), cavity, kind).tolist()}


def import_mask(path: str, automatic: Volume, provenance: str) -> Result:
    mask = masks.read_mask(path, Provenance.from_json(provenance).reread(automatic))
    return {"sides": masks.with_sides(mask, automatic)}


def export(
    sides: Volume, provenance: str, path: str, labels: Labels, profile: str | None, scans: list[str]
) -> Result:
    atomic.protect_inputs([Path(path)], map(Path, scans))
    like = Provenance.from_json(provenance).reread(sides)
    masks.write_mask(sides, Path(path), like, labels, profile, overwrite=True, reviewed=True)
    return {}


def measure(scan: Volume, sides: Volume, recipe: str, has_sides: bool) -> Result:
    return measures_of(
        files.read(scan), sides.voxels, recipes.find(recipe), False, has_sides
    ).parts()


def report(
    scan: Volume,
    name: str,
    provenance: str,
    sides: Volume,
    origin: str,
    model: str,
    recipe: str,
    reader: str,
    path: str,
    proton: Volume | None = None,
) -> Result:
    known = Provenance.from_json(provenance)
    seen, lungs = _as_known(scan, name, known), scan.with_voxels(sides.voxels)
    measurement = measured(seen, lungs, known.has_sides, recipes.find(recipe), origin)
    measurement.write_report(Path(path), proton and files.read(proton), reader, model)
    return {}


JOBS: dict[str, Callable[..., Result]] = {
    job.__name__: job
    for job in (
        *(sample, open_file, inspect, segment, align, import_mask, export, measure, report),
        *(study_jobs.list_study, study_jobs.open_case, study_jobs.save_case, study_jobs.review),
        *(training_jobs.retrain, training_jobs.judge),
    )
}
