"""What each kind of bad scan costs a model, and whether a finding warns of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.masks import with_sides
from xelungseg.imaging.volume import dice
from xelungseg.learning.cases import find_cases, has_cases
from xelungseg.learning.degradation import CONDITIONS
from xelungseg.learning.sources import Visit
from xelungseg.segmentation.segmenter import Segmenter
from xelungseg.simulation import radial, shapes
from xelungseg.simulation.sample import PROTOCOL
from xelungseg.simulation.simulator import make_subject

CLEAN = "As it is"
TOLERATED = 0.03
MOST_SEVERITY, SNR = 0.5, 25


def visits_in(folder: Path) -> Iterator[Visit]:
    """A folder's cases or, of each held-back shape, one good radial scan of an adult."""
    if has_cases(folder):
        for case in find_cases(folder):
            scan, mask = case.read()
            yield Visit(scan.in_ras_order(), mask.in_ras_order())
        return
    for number, path in enumerate(shapes.held_back_in(folder)):
        rng = np.random.default_rng([5, number])
        severity = rng.uniform(0, MOST_SEVERITY)
        subject = make_subject(shapes.read_shape(path), rng, severity, typical=True)
        made = radial.acquire(subject.gas, subject.chest.labels(), SNR, rng, PROTOCOL)
        yield Visit(made.image, made.mask)


def stress(visits: Iterable[Visit], segmenter: Segmenter) -> list[dict[str, Any]]:
    """One row for each condition. A refused scan has no Dice, and counts as warned of."""
    outcomes: dict[str, list[tuple[float, float, bool]]] = {CLEAN: []} | {n: [] for n in CONDITIONS}
    for number, visit in enumerate(visits):
        visit = visit._replace(mask=with_sides(visit.mask, segmenter.predict(visit.scan)))
        clean, warned = _outcome(visit, segmenter)
        outcomes[CLEAN].append((clean, 0, warned))
        for index, (name, degrade) in enumerate(CONDITIONS.items()):
            if worse := degrade(visit, np.random.default_rng([6, number, index])):
                overlap, warned = _outcome(worse, segmenter)
                outcomes[name].append((overlap, clean - overlap, warned))
    return [_row(name, np.array(rows)) for name, rows in outcomes.items() if rows]


def _outcome(visit: Visit, segmenter: Segmenter) -> tuple[float, bool]:
    try:
        result = segmenter(visit.scan)
    except XeLungSegError:
        return np.nan, True
    return dice(result.sides.voxels, visit.mask.voxels), bool(result.findings)


def _row(name: str, outcomes: np.ndarray) -> dict[str, Any]:
    def mean(values: np.ndarray) -> float | None:
        return None if np.isnan(values).all() else float(np.nanmean(values))

    overlap, cost, warned = outcomes.T
    return {
        "condition": name,
        "scans": len(outcomes),
        "mean_dice": mean(overlap),
        "mean_cost": mean(cost),
        "with_finding": int(warned.sum() - np.isnan(overlap).sum()),
        "refused": int(np.isnan(overlap).sum()),
        "costly": int((cost > TOLERATED).sum()),
        "costly_without_finding": int(((cost > TOLERATED) & (warned == 0)).sum()),
    }
