"""Where training scans come from. Scan n depends on the seed and n alone, so a run can resume."""

from __future__ import annotations

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.files import stem_of
from xelungseg.imaging.volume import Volume
from xelungseg.learning.augmentation import augment
from xelungseg.learning.cases import find_cases, has_cases
from xelungseg.simulation import shapes
from xelungseg.simulation.simulator import Subject, make_subject, scan_subject

Pair = tuple[Volume, Volume]


class Source(Protocol):
    description: dict[str, Any]

    def draw(self, number: int) -> Pair:
        """A training scan and its mask."""

    def validation(self) -> list[Pair]:
        """Scans of held-back shapes or subjects."""


def open_source(folder: Path, seed: int) -> Source:
    if not folder.is_dir():
        raise XeLungSegError(f"{folder} is not a folder. Name a folder of lung shapes or of cases.")
    return StoredScans(folder, seed) if has_cases(folder) else SimulatedScans(folder, seed)


class SimulatedScans:
    """Endless scans of lung shapes. Each subject is scanned twice, some batches apart."""

    SUBJECTS_IN_TURN = 16

    def __init__(self, folder: Path, seed: int) -> None:
        self._seed = seed
        paths = shapes.find_shapes(folder)
        loaded = [shapes.read_shape(path) for path in paths]
        names = [stem_of(path) for path in paths]
        held = list(map(shapes.is_held_back, names))
        self._training, self._held_back = _split(loaded, held)
        self._subject = lru_cache(4 * self.SUBJECTS_IN_TURN)(self._make_subject)
        self.description = _describe(
            "scans simulated on lung shapes", dict(zip(names, held, strict=True)), paths
        )

    def draw(self, number: int) -> Pair:
        turn, place = divmod(number, 2 * self.SUBJECTS_IN_TURN)
        subject = self._subject(turn, place % self.SUBJECTS_IN_TURN)
        scan = scan_subject(subject, np.random.default_rng([self._seed, 1, number]))
        return scan.image, scan.mask

    def validation(self) -> list[Pair]:
        rng = np.random.default_rng(0)
        scans = [scan_subject(make_subject(shape, rng), rng) for shape in self._held_back]
        return [(scan.image, scan.mask) for scan in scans]

    def _make_subject(self, turn: int, place: int) -> Subject:
        rng = np.random.default_rng([self._seed, 2, turn, place])
        return make_subject(self._training[rng.integers(len(self._training))], rng)


class StoredScans:
    """A site's own scans and masks, varied a little each time that they are drawn."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._seed = seed
        cases = find_cases(folder)
        pairs = [
            (scan.in_ras_order(), mask.in_ras_order()) for scan, mask in (c.read() for c in cases)
        ]
        subjects = {case.subject: case.is_held_back for case in cases}
        self._training, self._held_back = _split(pairs, [case.is_held_back for case in cases])
        paths = [path for case in cases for path in (case.image, case.mask)]
        self.description = _describe("stored scans and masks", subjects, paths)

    def draw(self, number: int) -> Pair:
        rng = np.random.default_rng([self._seed, 1, number])
        scan, mask = self._training[rng.integers(len(self._training))]
        return augment(scan, mask, rng)

    def validation(self) -> list[Pair]:
        return self._held_back


def _split(items: list[Any], is_held_back: list[bool]) -> tuple[list[Any], list[Any]]:
    training, held_back = (
        [item for item, own in zip(items, is_held_back, strict=True) if own == held]
        for held in (False, True)
    )
    if not training:
        raise XeLungSegError("Every subject is held back for validation. Add more subjects.")
    return training, held_back


def _describe(kind: str, subjects: dict[str, bool], paths: list[Path]) -> dict[str, Any]:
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
