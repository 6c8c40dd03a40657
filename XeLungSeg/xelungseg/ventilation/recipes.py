"""Ways to turn a scan into six ventilation bins, as data. The first bin is the defect."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

from xelungseg.errors import XeLungSegError, first_line

DEFAULT = "threshold-60"
FORMAT_VERSION = 1
COLOURS = ((1, 0, 0), (1, 0.7143, 0), (0.4, 0.7, 0.4), (0, 1, 0), (0, 0.57, 0.71), (0, 0, 1))
"""The six bins' colours, as the field's pipelines have them."""


@dataclass(frozen=True)
class N4:
    """One pass of bias correction. The mesh counts spline cells along right, front and head."""

    mesh: tuple[int, int, int] = (1, 1, 1)
    order: int = 3
    iterations: tuple[int, ...] = (25,)
    fwhm: float = 0.75
    bins: int = 100


@dataclass(frozen=True)
class Recipe:
    name: str
    edges: tuple[float, ...] = ()
    """Five, in units of the anchor. With none, k-means finds them."""
    percentile: float | None = None
    """The anchor is this percentile of the mask's signal, or else its mean."""
    edge_goes_up: bool = True
    zeros_are_defect: bool = True
    zeros_in_mean: bool = True
    filter_image: bool = False
    filter_defects: bool = False
    """Either filter is a 3 x 3 median within each slice."""
    n4: tuple[N4, ...] = ()
    file: str = ""


_ONE_AXIS = ((1, 14, 1), (14, 1, 1), (1, 1, 14))
_DUKE_GX_N4 = (
    *(N4((2, 2, 2), order) for order in (1, 2, 3)),
    *(N4(mesh, fwhm=0.5) for mesh in _ONE_AXIS),
    N4((4, 4, 4), iterations=(50,), fwhm=0.25),
)
_THRESHOLD = Recipe(DEFAULT, (0.6, 0.8, 1.0, 1.2, 1.4))
_XIPLINE = Recipe("", (0.33, 0.66, 1.0, 1.33, 1.66), edge_goes_up=False, filter_image=True)
RECIPES = {
    recipe.name: recipe
    for recipe in (
        _THRESHOLD,
        Recipe("duke-gx", (0.3891, 0.5753, 0.7203, 0.8440, 0.9539), 99, n4=_DUKE_GX_N4),
        Recipe("duke-gx-raw", (0.1399, 0.2848, 0.4683, 0.6868, 0.9377), 99),
        Recipe(
            "duke-vent",
            (0.20, 0.39, 0.58, 0.77, 0.96),
            99,
            edge_goes_up=False,
            zeros_are_defect=False,
            n4=(N4(iterations=(50,) * 4, fwhm=0.15, bins=200),),
        ),
        replace(_XIPLINE, name="xipline-mean", n4=tuple(map(N4, _ONE_AXIS))),
        replace(_XIPLINE, name="xipline-mean-raw"),
        replace(_THRESHOLD, name="xipline-threshold", zeros_in_mean=False, filter_defects=True),
        Recipe("k-means"),
    )
}


def find(recipe: str | os.PathLike[str]) -> Recipe:
    """By name, or from a site's JSON file."""
    if isinstance(recipe, str) and recipe in RECIPES:
        return RECIPES[recipe]
    path = Path(recipe)
    if not path.is_file():
        raise XeLungSegError(
            f"There is no recipe {recipe}. Name a JSON file, or one of {', '.join(RECIPES)}."
        )
    try:
        return replace(
            _from_json(json.loads(path.read_bytes()), path.stem), file=str(path.absolute())
        )
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise XeLungSegError(f"{path} is not a recipe: {first_line(error)}.") from error


def _from_json(fields: dict, stem: str) -> Recipe:
    if fields.pop("format_version", 1) > FORMAT_VERSION:
        raise ValueError("it needs a newer release")
    name, base = str(fields.pop("name", stem)), fields.pop("like", DEFAULT)
    edges = tuple(map(float, fields.pop("edges", ())))
    if name in RECIPES:
        raise ValueError(f"the name {name} is taken, so give it a name of its own")
    if base not in RECIPES:
        raise ValueError(f"`like` must be one of {', '.join(RECIPES)}")
    if len(edges) != 5 or not all(
        a < b for a, b in zip((0, *edges), (*edges, math.inf), strict=True)
    ):
        raise ValueError("`edges` must be five rising numbers above 0")
    percentile = fields.pop("percentile", RECIPES[base].percentile)
    if percentile is not None and not 1 < percentile <= 100:
        raise ValueError("`percentile` must be above 1 and at most 100, or null for the mean")
    if fields:
        raise ValueError(f"it has the unknown key `{next(iter(fields))}`")
    return replace(RECIPES[base], name=name, edges=edges, percentile=percentile)
