"""A recipe, applied."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.volume import Volume, bounding_box
from xelungseg.ventilation.recipes import Recipe


@dataclass(frozen=True, eq=False)
class Binned:
    """`inside` lies in `box`. The other arrays have one value for each voxel inside."""

    box: tuple[slice, ...]
    inside: np.ndarray
    signal: np.ndarray
    """In units of the anchor."""
    bins: np.ndarray
    """From 1 to 6, or 0 for a zero that the recipe puts in no bin."""
    edges: tuple[float, ...]


def binned(scan: Volume, mask: np.ndarray, recipe: Recipe) -> Binned:
    voxels = scan.voxels
    if recipe.n4:
        from xelungseg.ventilation import bias

        voxels = bias.corrected(voxels.astype(np.float64), mask != 0, recipe.n4)
    # One voxel of margin lets a filter see its true neighbours.
    box = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in bounding_box(mask))
    voxels, inside = voxels[box], mask[box] != 0
    if recipe.filter_image:
        voxels = _median(voxels.astype(np.float64), scan.slice_axis)
    values = voxels[inside].astype(np.float64)
    # Rounded, so that a value on an edge is not moved off it by the division.
    signal = np.round(values / _anchor(values, recipe), 12)
    edges = recipe.edges or _k_means_edges(signal)
    bins = 1 + np.searchsorted(edges, signal, "right" if recipe.edge_goes_up else "left")
    if recipe.filter_defects:
        defects = np.zeros(inside.shape, np.uint8)
        defects[inside] = bins == 1
        bins = np.where(_median(defects, scan.slice_axis)[inside], 1, np.maximum(bins, 2))
    if not recipe.zeros_are_defect:
        bins[values == 0] = 0
    return Binned(box, inside, signal, bins.astype(np.uint8), edges)


def _anchor(values: np.ndarray, recipe: Recipe) -> float:
    if recipe.percentile:
        anchor = np.percentile(values, recipe.percentile)
    else:
        anchor = (
            values.mean()
            if recipe.zeros_in_mean
            else values[values > 0].sum() / max((values > 0).sum(), 1)
        )
    if anchor <= 0:
        raise XeLungSegError("There is no signal inside the mask. Check that it is this scan's.")
    return float(anchor)


def _median(voxels: np.ndarray, slice_axis: int) -> np.ndarray:
    from scipy import ndimage

    size = [1 if axis == slice_axis else 3 for axis in range(3)]
    return ndimage.median_filter(voxels, size, mode="constant")


def _k_means_edges(signal: np.ndarray) -> tuple[float, ...]:
    """Five clusters, the darkest of which is split in two. Its darker part is the defect."""
    ordered = np.sort(signal)
    upper = _lloyd(ordered, 5)
    return (*_lloyd(ordered[: max(np.searchsorted(ordered, upper[0]), 1)], 2), *upper)


def _lloyd(ordered: np.ndarray, count: int) -> list[float]:
    """The edges between clusters of sorted values, starting from even steps."""
    sums = np.concatenate([[0], np.cumsum(ordered)])
    centres = np.linspace(ordered[0], np.percentile(ordered, 99), count)
    for _ in range(300):
        edges = (centres[1:] + centres[:-1]) / 2
        cuts = np.array([0, *np.searchsorted(ordered, edges), len(ordered)])
        sizes = np.diff(cuts)
        moved = np.where(sizes > 0, np.diff(sums[cuts]) / np.maximum(sizes, 1), centres)
        if np.array_equal(moved, centres):
            break
        centres = moved
    return edges.tolist()
