"""Where training scans come from. Scan n depends on the seed and n alone, so a run can resume."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.files import stem_of
from xelungseg.imaging.volume import Volume
from xelungseg.simulation import shapes
from xelungseg.simulation.proton import proton_image
from xelungseg.simulation.simulator import Subject, make_subject, scan_subject

Item = TypeVar("Item")
DARK_LUNGS_IN_TRAINING = 0.1
"""At their simulated rate, a run sees too few whole dark lungs to learn them."""


class Visit(NamedTuple):
    """Volumes on one grid, in RAS order."""

    scan: Volume
    mask: Volume
    proton: Volume | None = None
    is_rehearsal: bool = False


class Source(Protocol):
    description: dict[str, Any]

    def draw(self, number: int, proton: bool) -> Visit:
        """A training scan and its mask, with a 1H scan only if one is asked for."""

    def validation(self, proton: bool) -> list[Visit]:
        """Scans of held-back shapes or subjects."""


class SimulatedScans:
    """Endless scans of lung shapes."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._seed = seed
        paths = shapes.find_shapes(folder)
        loaded = [shapes.read_shape(path) for path in paths]
        names = [stem_of(path) for path in paths]
        held = list(map(shapes.is_held_back, names))
        training, self._held_back = split(loaded, held)
        self._subject = subjects_in_turn(
            seed,
            lambda rng: make_subject(
                training[rng.integers(len(training))], rng, dark_lungs=DARK_LUNGS_IN_TRAINING
            ),
        )
        self.description = describe(
            "scans simulated on lung shapes", dict(zip(names, held, strict=True)), paths
        )

    def draw(self, number: int, proton: bool) -> Visit:
        return visit(self._subject(number), np.random.default_rng([self._seed, 1, number]), proton)

    def validation(self, proton: bool) -> list[Visit]:
        rng = np.random.default_rng(0)
        return [visit(make_subject(shape, rng), rng, proton) for shape in self._held_back]


def subjects_in_turn(
    seed: int, make: Callable[[np.random.Generator], Subject], count: int = 16
) -> Callable[[int], Subject]:
    """The subject of scan n. Each is scanned twice, `count` scans apart, which halves the cost."""

    @lru_cache(4 * count)
    def subject(turn: int, place: int) -> Subject:
        return make(np.random.default_rng([seed, 2, turn, place]))

    return lambda number: subject(number // (2 * count), number % count)


def visit(
    subject: Subject, rng: np.random.Generator, proton: bool = False, kind: str | None = None
) -> Visit:
    scan = scan_subject(subject, rng, kind)
    own = rng.spawn(1)[0]  # So that the gas scans are the same with and without 1H.
    anatomy = proton_image(subject.chest, scan.image, own) if proton else None
    return Visit(scan.image, scan.mask, anatomy)


def split(items: list[Item], is_held_back: list[bool]) -> tuple[list[Item], list[Item]]:
    training, held_back = (
        [item for item, own in zip(items, is_held_back, strict=True) if own == held]
        for held in (False, True)
    )
    if not training:
        raise XeLungSegError(
            "Every subject is held back for validation. Add more subjects, or review their cases."
        )
    return training, held_back


def describe(kind: str, subjects: dict[str, bool], paths: list[Path]) -> dict[str, Any]:
    """Counts and a checksum. Names stay out, because a model travels and they may be patients'."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    held_back = sum(subjects.values())
    return {
        "kind": kind,
        "training_subjects": len(subjects) - held_back,
        "held_back_subjects": held_back,
        "sha256": digest.hexdigest(),
    }
