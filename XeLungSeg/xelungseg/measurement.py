"""`measure`: a scan and any mask of it, to numbers and a report."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import files
from xelungseg.imaging.masks import read_mask, with_sides
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import RIGHT, Volume, dice
from xelungseg.segmentation import findings
from xelungseg.segmentation.checks import check_scan
from xelungseg.segmentation.findings import Finding
from xelungseg.segmentation.placement import doubted, placed
from xelungseg.segmentation.survey import Survey
from xelungseg.ventilation import recipes
from xelungseg.ventilation.measures import Measures, measures_of


@dataclass(frozen=True, eq=False)
class Measurement:
    scan: Scan
    sides: Volume
    measures: Measures
    findings: list[Finding]
    mask_origin: str
    bundled_sides: Volume | None = None
    """The bundled model's own mask, if that was needed to split this one."""

    @property
    def volume_l(self) -> float | None:
        return self.measures.volume_l

    @property
    def vdp_percent(self) -> float:
        return self.measures.vdp_percent

    @property
    def recipe(self) -> str:
        return self.measures.recipe

    def summary(self) -> dict[str, Any]:
        return self.measures.summary() | {"findings": [vars(f) for f in self.findings]}

    def report(
        self,
        path: str | os.PathLike[str],
        proton: files.Source | None = None,
        reader: str = "",
        model: str | os.PathLike[str] = "bundled",
    ) -> None:
        """Write the one-page PDF, with the given 1H scan or one that came with the gas scan.

        A mask's file does not say what made it, so the report says how near it is to `model`'s.
        """
        from xelungseg.segmentation.segmenter import Segmenter, bundled

        segmenter, known = (
            (bundled(), self.bundled_sides) if model == "bundled" else (Segmenter(model), None)
        )
        overlap = dice((known or segmenter.predict(self.scan)).voxels, self.sides.voxels)
        likeness = (
            "made this very mask" if overlap == 1 else f"has Dice {overlap:.3f} with this mask"
        )
        made_by = f"{segmenter.model.name}, which {likeness}"
        self.write_report(Path(path), proton_for(self.scan, proton), reader, made_by)

    def write_report(self, path: Path, proton: Volume | None, reader: str, model: str) -> None:
        """With a 1H scan that is in the gas scan's geometry already."""
        from xelungseg.ventilation.report import Heading, write_report

        messages = [finding.message for finding in self.findings]
        heading = Heading(self.scan.name, self.mask_origin, model, reader, messages)
        write_report(path, heading, self.scan, self.sides, proton, self.measures)


def measure(
    scan: files.Source,
    mask: files.Source,
    recipe: str | os.PathLike[str] = recipes.DEFAULT,
    *,
    spacing: Sequence[float] | None = None,
    axes: str | None = None,
    series: str | None = None,
) -> Measurement:
    """Measure a scan within a mask. Each is a path or a SimpleITK image.

    A mask without sides takes them from the bundled model, if that finds lungs in it.
    """
    chosen = recipes.find(recipe)
    scan = files.read(scan, spacing=spacing, axes=axes, series=series)
    check_scan(scan)
    lungs = read_mask(mask, doubted(scan))
    origin = str(mask) if isinstance(mask, str | os.PathLike) else "given as an image"
    scan, has_sides = placed(scan)
    sides, found = scan.with_voxels(lungs.voxels), None
    if sides.voxels.max() != RIGHT:
        from xelungseg.segmentation.segmenter import bundled

        found = bundled().predict(scan)
        if (found.voxels[sides.voxels > 0] > 0).mean() < 0.5:
            has_sides = False
        else:
            sides = with_sides(sides, found)
    return replace(measured(scan, sides, has_sides, chosen, origin), bundled_sides=found)


def measured(
    scan: Scan, sides: Volume, has_sides: bool, recipe: recipes.Recipe, origin: str = ""
) -> Measurement:
    measures = measures_of(scan, sides.voxels, recipe, scan.knows_spacing, has_sides)
    found = [
        *findings.of_geometry(scan, has_sides),
        *findings.of_mask(scan, sides, has_sides, Survey.of(scan, sides)),
    ]
    return Measurement(scan, sides, measures, found, origin)


def proton_for(scan: Scan, given: files.Source | None) -> Volume | None:
    """The 1H scan, in the geometry that the gas scan is worked in."""
    proton = files.read(given, "The 1H scan") if given is not None else None
    if proton is None and scan.read_proton:
        with suppress(XeLungSegError):  # Nobody asked for it.
            proton = files.checked(scan.read_proton())
    if proton is None:
        return None
    if proton.as_stated(proton.voxels).shares_grid_with(scan.as_stated(scan.voxels)):
        return scan.with_voxels(proton.voxels)
    if not (proton.is_placed and scan.is_placed):
        raise XeLungSegError(
            f"{proton.name} cannot be laid over {scan.name}: their grids differ, and one has no "
            "true geometry. Save both with true headers."
        )
    return proton
