"""A study: `cases/<id>`, each with its numbered `reviews`, `subjects/<key>` and `models/`."""

from __future__ import annotations

import getpass
import hashlib
import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import files
from xelungseg.imaging.memory import contiguous
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, dice, has_true_sides
from xelungseg.segmentation.checks import check_placed
from xelungseg.segmentation.model import CARD, CHECKPOINT
from xelungseg.segmentation.result import Segmentation
from xelungseg.study import records
from xelungseg.ventilation import recipes
from xelungseg.ventilation.measures import vdp_percent

HELD_BACK_EVERY = 5
LEAST_OVERLAP = 0.5
UNREVIEWED, ACCEPTED, EDITED, REJECTED = "unreviewed", "accepted", "edited", "rejected"


def default_reader() -> str:
    return getpass.getuser()


def check_mask(mask: Volume, automatic: Volume, name: str = "The mask") -> None:
    """Refuse a mask that is on the scan's grid but plainly not its own."""
    _check_labels(mask)
    overlap = dice(mask.voxels, automatic.voxels)
    flipped = max(dice(np.flip(mask.voxels, axis), automatic.voxels) for axis in range(3))
    if overlap < LEAST_OVERLAP or flipped > overlap + 0.05:
        raise XeLungSegError(
            f"{name} does not lie on this scan's lungs (Dice {overlap:.2f}), and may be flipped or "
            "another scan's. Check it over the scan."
        )


def _check_labels(sides: Volume) -> None:
    """What training would refuse is refused now, while the reader has the case at hand."""
    if not sides.voxels.any():
        raise XeLungSegError("The mask is empty. Paint the lungs, or reject the case.")
    has_both = sides.voxels.max() == RIGHT and (sides.voxels == LEFT).any()
    if has_both and not has_true_sides(sides):
        raise XeLungSegError("The mask's left lung lies on the right. Swap the two lungs' labels.")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class StudyCase:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @cached_property
    def record(self) -> dict[str, Any]:
        return records.read(self.folder)

    def file(self, name: str) -> Path:
        return self.folder / (name + records.SUFFIX)

    def reviews(self) -> list[dict[str, Any]]:
        """The oldest first."""
        return list(map(records.read, records.within(self.folder / "reviews")))

    @property
    def status(self) -> str:
        saved = records.within(self.folder / "reviews")
        return records.read(saved[-1])["decision"] if saved else UNREVIEWED

    @property
    def mask_file(self) -> Path:
        """The latest review's mask, or else the automatic one."""
        saved = records.within(self.folder / "reviews")
        return self.mask_of(saved[-1].name) if saved else self.file("automatic")

    def mask_of(self, review: str) -> Path:
        return self.folder / "reviews" / review / f"mask{records.SUFFIX}"

    def protons(self) -> list[Path]:
        """The oldest first."""
        folders = [self.folder, *records.within(self.folder / "protons")]
        return list(filter(Path.exists, (each / f"proton{records.SUFFIX}" for each in folders)))

    @property
    def proton(self) -> Path | None:
        return next(reversed(self.protons()), None)

    def keep_proton(self, proton: Volume, is_on_screen: bool) -> None:
        """Add a 1H scan that is new to the case, or has been moved. Every earlier one stays.

        Only a reader who sees it can go back to an earlier one: a rerun must not undo an alignment.
        """
        for held in map(files.read, self.protons()[-1 if is_on_screen else 0 :]):
            if held.shares_grid_with(proton) and np.allclose(held.voxels, proton.voxels):
                return
        while not records.create(self._next("protons"), {"time": _now()}, {"proton": proton}):
            pass

    def _next(self, kind: str) -> Path:
        """Another reader may take this number first."""
        taken = (int(path.name) for path in records.within(self.folder / kind))
        return self.folder / kind / f"{1 + max(taken, default=0):04}"

    def review(self, sides: Volume, reader: str, rejected: bool = False) -> None:
        """Add a review. Every earlier one stays."""
        scan, automatic = files.read(self.file("scan")), files.read(self.file("automatic"))
        sides = sides.in_order_of(scan.affine)
        if not sides.shares_grid_with(scan):
            raise XeLungSegError(
                "The study holds this scan with another size or position. Open the case from there."
            )
        if not rejected:
            _check_labels(sides)
        is_same = np.array_equal(sides.voxels, automatic.voxels)
        while True:
            folder, before = self._next("reviews"), files.read(self.mask_file)
            fields = {
                "decision": REJECTED if rejected else ACCEPTED if is_same else EDITED,
                "reader": reader or default_reader(),
                "time": _now(),
                "recipe": recipes.DEFAULT,
                "dice_with_automatic_before": dice(before.voxels, automatic.voxels),
                "dice_with_automatic_after": dice(sides.voxels, automatic.voxels),
                "dice_of_change": dice(sides.voxels, before.voxels),
            }
            for moment, mask in (("before", before), ("after", sides)):
                fields[f"volume_l_{moment}"] = mask.litres
                has_gas = scan.voxels[mask.voxels > 0].sum() > 0
                fields[f"vdp_percent_{moment}"] = (
                    vdp_percent(scan, mask.voxels) if has_gas else None
                )
            if records.create(folder, fields, {"mask": sides}):
                return


@dataclass(frozen=True)
class Study:
    folder: Path

    @classmethod
    def exists(cls, folder: Path) -> bool:
        return os.access(folder / "study" / records.NAME, os.F_OK)

    @classmethod
    def open(cls, folder: Path, create: bool = False) -> Study:
        if not cls.exists(folder):
            others = [
                p for p in folder.glob("[!.]*") if p.name not in ("study", "cases", "subjects")
            ]
            if not create or others or folder.is_file():
                remedy = "a study, or a new or empty folder" if create else "a study's folder"
                raise XeLungSegError(f"{folder} is not a study. Name {remedy}.")
            records.create(folder / "study", {"salt": secrets.token_hex(16)})
        records.read(folder / "study")
        return cls(folder)

    def case(self, identifier: str) -> StudyCase:
        return StudyCase(self.folder / "cases" / identifier)

    def cases(self) -> list[StudyCase]:
        """The most doubtful first: by the number of findings, then by the model's own doubt."""
        every = map(StudyCase, records.within(self.folder / "cases"))
        return sorted(every, key=lambda c: (-len(c.record["findings"]), -c.record["doubt"]))

    def accepted_reviews(self) -> dict[str, str]:
        """For each case that is fit to train on, by its ID: the name of its latest review."""
        saved = {case.id: records.within(case.folder / "reviews") for case in self.cases()}
        return {
            case: reviews[-1].name
            for case, reviews in saved.items()
            if reviews and records.read(reviews[-1])["decision"] != REJECTED
        }

    def pseudonym(self, name: str) -> str:
        """A subject ID for a file or folder whose name might be the patient's."""
        salted = records.read(self.folder / "study")["salt"] + name
        return "anon-" + hashlib.sha256(salted.encode(errors="replace")).hexdigest()[:8]

    def is_held_back(self, subject: str) -> bool:
        """Settled when a subject is first seen: every fifth is held back, from the third on."""
        key = hashlib.sha256(subject.casefold().encode(errors="replace")).hexdigest()[:16]
        folder = self.folder / "subjects" / key
        if not folder.exists():
            is_held = len(records.within(folder.parent)) % HELD_BACK_EVERY == 2
            records.create(folder, {"subject": subject, "held_back": is_held})
        return records.read(folder)["held_back"]

    def find(self, scan: Scan) -> StudyCase:
        """A case is named by its voxels, so a scan is one case in any format or order."""
        voxels = contiguous(scan.in_ras_order().voxels, np.float32)
        return self.case(hashlib.sha256(voxels.data).hexdigest()[:12])

    def add(self, result: Segmentation, subject: str, proton: Volume | None = None) -> StudyCase:
        """Add a scan with its automatic mask, unreviewed. One that is there gains only its 1H."""
        doubt = result.uncertainty.voxels.sum() / np.count_nonzero(result.sides.voxels)
        fields = {"doubt": float(doubt), **result.summary()}
        return self.store(result.scan, result.sides, result.uncertain, fields, subject, proton)

    def store(
        self,
        scan: Scan,
        automatic: Volume,
        uncertain: Volume,
        fields: dict[str, Any],
        subject: str,
        proton: Volume | None,
        is_on_screen: bool = False,
    ) -> StudyCase:
        """As `add`, for a result that is in parts."""
        check_placed(scan)
        if not (subject := subject.strip()):
            raise XeLungSegError(
                "The subject ID is empty. Give one that is not the patient's name."
            )
        case = self.find(scan)
        if is_new := not case.folder.exists():
            self.is_held_back(subject)
            fields = {"subject": subject, "time": _now(), **fields}
            volumes = {"scan": scan, "automatic": automatic, "uncertain": uncertain}
            records.create(case.folder, fields, volumes | ({"proton": proton} if proton else {}))
        if case.record["subject"].casefold() != subject.casefold():
            raise XeLungSegError(
                f"{scan.name} is in the study already, as subject {case.record['subject']}. "
                "Use that ID."
            )
        if proton and not is_new:
            case.keep_proton(proton, is_on_screen)
        return case

    def models(self) -> list[Path]:
        """Those retrained on this study, the oldest first."""
        return [path for path in records.within(self.folder / "models") if (path / CARD).exists()]

    def unfinished_model(self) -> Path | None:
        """The latest run, if it was stopped."""
        runs = records.within(self.folder / "models")
        runs = [path for path in runs if (path / CHECKPOINT).exists() or (path / CARD).exists()]
        return runs[-1] if runs and not (runs[-1] / CARD).exists() else None

    def new_model_folder(self) -> Path:
        return self.folder / "models" / datetime.now(UTC).strftime("%Y-%m-%d-%H%M%S")

    def audit(self) -> list[dict[str, Any]]:
        """One row for each review, the oldest first."""
        rows = []
        for case in self.cases():
            reviews = case.reviews()
            for number, review in enumerate(reviews, 1):
                own = {"case": case.id, "subject": case.record["subject"], "review": number}
                own |= {"is_latest": number == len(reviews), "model": case.record["model"]}
                rows.append(own | {k: v for k, v in review.items() if k != "format_version"})
        return sorted(rows, key=lambda row: (row["time"], row["case"], row["review"]))
