"""Scans of the kinds that a site lacks, so that fine-tuning does not forget them."""

from __future__ import annotations

import numpy as np

from xelungseg.learning.sources import Visit, subjects_in_turn, visit
from xelungseg.simulation import mean_shape
from xelungseg.simulation.shapes import read_shape
from xelungseg.simulation.simulator import SCANNERS, make_subject

SEVERE = 0.6
LACKING_KIND_SHARE = 0.7


class Rehearsal:
    """Simulated on the mean shape, which comes with the package.

    One shape would teach a narrow anatomy, so the trainer labels these scans by the parent model.
    The site's own kind of scan comes only with severe disease: below that, its readers decide.
    """

    def __init__(self, own: list[Visit], seed: int) -> None:
        shape = read_shape(mean_shape.STORED)
        kinds = {"multislice" if each.scan.is_stack else "radial" for each in own}
        self._own, self._lacking = sorted(kinds), sorted(SCANNERS.keys() - kinds)
        self._anyone = subjects_in_turn(seed, lambda rng: make_subject(shape, rng), 4)
        self._severe = subjects_in_turn(
            seed + 1, lambda rng: make_subject(shape, rng, rng.uniform(SEVERE, 1)), 4
        )

    def draw(self, number: int, rng: np.random.Generator) -> Visit:
        if self._lacking and rng.random() < LACKING_KIND_SHARE:
            subject, kind = self._anyone(number), self._lacking[0]
        else:
            subject, kind = self._severe(number), str(rng.choice(self._own))
        return visit(subject, rng, kind=kind)._replace(is_rehearsal=True)
