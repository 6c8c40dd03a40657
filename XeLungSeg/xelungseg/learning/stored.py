"""Training scans from a site's own cases."""

from __future__ import annotations

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import files, itk, registration
from xelungseg.imaging.volume import Volume
from xelungseg.learning.augmentation import augment
from xelungseg.learning.cases import Case
from xelungseg.learning.degradation import coarsened
from xelungseg.learning.recipe import Recipe
from xelungseg.learning.rehearsal import Rehearsal
from xelungseg.learning.sources import Visit, describe, split
from xelungseg.learning.template import Template

MOST_VOXELS, FINEST_MM = 144**3, 3.0
"""Larger scans are averaged down once. No network's grid is finer, and each draw would be slow."""


class StoredScans:
    """Cases varied a little each time that they are drawn. Held-back ones shape nothing here."""

    def __init__(self, cases: list[Case], seed: int, recipe: Recipe) -> None:
        self._seed, self._recipe = seed, recipe
        needs_proton = "predictor" in recipe.stages and recipe.predictor_input == "proton"
        visits = [_read(case, needs_proton) for case in cases]
        training, self._held_back = split(visits, [case.is_held_back for case in cases])
        if recipe.registration:
            training = [v._replace(scan=registration.onto_mask(v.scan, v.mask)) for v in training]
        self._training = training
        self._template = Template(training) if recipe.template_share else None
        self._rehearsal = Rehearsal(training, seed) if recipe.rehearsal_share else None
        subjects = {case.subject: case.is_held_back for case in cases}
        paths = [path for case in cases for path in (case.image, case.mask)]
        self.description = describe("stored scans and masks", subjects, paths)

    def draw(self, number: int, proton: bool) -> Visit:
        rng = np.random.default_rng([self._seed, 1, number])
        before, after = (int(n * self._recipe.rehearsal_share) for n in (number, number + 1))
        if self._rehearsal and after > before:
            return self._rehearsal.draw(before, rng)
        if self._template and rng.random() < self._recipe.template_share:
            visit = self._template.draw(rng)
        else:
            visit = self._training[rng.integers(len(self._training))]
        return augment(visit if proton else visit._replace(proton=None), rng)

    def validation(self, proton: bool) -> list[Visit]:
        return [visit if proton else visit._replace(proton=None) for visit in self._held_back]


def _read(case: Case, needs_proton: bool) -> Visit:
    scan, mask = (volume.in_ras_order() for volume in case.read())
    visit = Visit(scan, mask, _proton_on(mask, case) if needs_proton else None)
    is_large = scan.voxels.size > MOST_VOXELS and not case.is_held_back
    return coarsened(visit, [FINEST_MM] * 3) if is_large else visit


def _proton_on(mask: Volume, case: Case) -> Volume:
    if not case.proton:
        raise XeLungSegError(f"Case {case.name} has no 1H scan. Add it, or use --predictor gas.")
    proton = itk.resample(files.read(case.proton), mask)
    if not proton.voxels[mask.voxels > 0].any():
        raise XeLungSegError(f"{case.proton} does not lie over its gas scan. Align it first.")
    return proton
