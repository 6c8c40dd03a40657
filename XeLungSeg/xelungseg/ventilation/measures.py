"""Lung volume, ventilation defect percent (VDP) and the other measures of a masked scan."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import noise
from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from xelungseg.ventilation import recipes
from xelungseg.ventilation.binning import binned
from xelungseg.ventilation.recipes import Recipe

HISTOGRAM_BARS = 50
REGIONS = ("both", "left", "right")


@dataclass(frozen=True)
class Region:
    volume_l: float | None
    vdp_percent: float
    bins_percent: list[float]
    cv: float | None


@dataclass(frozen=True, eq=False)
class Measures:
    """Each side is binned on the scale of both lungs together."""

    recipe: str
    both: Region
    left: Region | None
    right: Region | None
    snr: float | None
    edges: list[float]
    histogram: list[float]
    """The percentage of the mask in equal steps from 0 to `reach`. The last takes all above."""
    reach: float
    bins: Volume
    """Each voxel's bin, from 1 to 6, and 0 outside the mask."""

    @property
    def volume_l(self) -> float | None:
        return self.both.volume_l

    @property
    def vdp_percent(self) -> float:
        return self.both.vdp_percent

    def bar_colours(self) -> list[tuple[float, ...]]:
        middles = (np.arange(HISTOGRAM_BARS) + 0.5) * self.reach / HISTOGRAM_BARS
        return [recipes.COLOURS[n] for n in np.searchsorted(self.edges, middles)]

    def summary(self) -> dict[str, Any]:
        sides = {"left": self.left, "right": self.right}
        return {
            "recipe": self.recipe,
            **asdict(self.both),
            **{name: side and asdict(side) for name, side in sides.items()},
            "snr": self.snr,
            "edges": self.edges,
        }

    def rows(self, earlier: Measures | None = None) -> list[list[str]]:
        """A table for people: the measure, both lungs, left, right, any change from `earlier`."""
        rows = []
        for name, (values, digits) in self._table().items():
            rows.append([name, *("" if v is None else f"{v:.{digits}f}" for v in values)])
            if earlier:
                now, then = values[0], earlier._table()[name][0][0]
                rows[-1].append("" if None in (now, then) else f"{now - then:+z.{digits}f}")
        return rows

    def parts(self) -> dict[str, Any]:
        """Plain values and one volume, from which `from_parts` makes the same again."""
        return vars(self) | {name: (r := getattr(self, name)) and asdict(r) for name in REGIONS}

    @classmethod
    def from_parts(cls, parts: dict[str, Any]) -> Measures:
        regions: dict[str, Any] = {name: parts[name] and Region(**parts[name]) for name in REGIONS}
        return cls(**parts | regions)

    def _table(self) -> dict[str, tuple[list[Any], int]]:
        regions = (self.both, self.left, self.right)
        return {
            "Volume (L)": ([r and r.volume_l for r in regions], 2),
            "VDP (%)": ([r and r.vdp_percent for r in regions], 1),
            **{
                f"Bin {n + 1} (%)": ([r and r.bins_percent[n] for r in regions], 1)
                for n in range(1, 6)
            },
            "CV": ([r and r.cv for r in regions], 2),
            "SNR": ([self.snr, None, None], 1),
        }


def measures_of(
    scan: Volume,
    mask: np.ndarray,
    recipe: Recipe = recipes.RECIPES[recipes.DEFAULT],
    has_size: bool = True,
    has_sides: bool = True,
) -> Measures:
    """For a mask on the scan's grid. The result does not depend on the voxel order."""
    if not mask.any():
        raise XeLungSegError("The mask is empty, so there is nothing to measure.")
    ordered, labels = scan.in_ras_order(), scan.with_voxels(mask).in_ras_order().voxels
    found = binned(ordered, labels, recipe)
    sides = labels[found.box][found.inside]

    def region(chosen: np.ndarray | slice) -> Region | None:
        signal = found.signal[chosen]
        if not signal.size:
            return None
        shares = (100 * np.bincount(found.bins[chosen], minlength=7)[1:] / signal.size).tolist()
        litres = signal.size * scan.voxel_litres if has_size else None
        cv = float(signal.std() / signal.mean()) if signal.mean() > 0 else None
        return Region(litres, shares[0], shares, cv)

    both = region(slice(None))
    assert both
    left, right = (region(sides == side) if has_sides else None for side in (LEFT, RIGHT))
    reach = 1.0 if recipe.percentile and found.edges[-1] < 1 else max(2.5, 1.2 * found.edges[-1])
    bars = np.clip(found.signal * (HISTOGRAM_BARS / reach), 0, HISTOGRAM_BARS - 1).astype(int)
    histogram = 100 * np.bincount(bars, minlength=HISTOGRAM_BARS) / bars.size
    bins = np.zeros_like(labels, np.uint8)
    bins[found.box][found.inside] = found.bins
    return Measures(
        recipe.name,
        both,
        left,
        right,
        noise.snr(ordered.voxels, labels != 0),
        list(found.edges),
        histogram.tolist(),
        reach,
        ordered.with_voxels(bins).in_order_of(scan.affine),
    )


def vdp_percent(scan: Volume, mask: np.ndarray) -> float:
    """Under the default recipe."""
    return 100 * float(np.mean(binned(scan, mask, recipes.RECIPES[recipes.DEFAULT]).bins == 1))
