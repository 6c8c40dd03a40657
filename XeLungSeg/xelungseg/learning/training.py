"""Starting and resuming a training run."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import filelock
import torch

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.learning import checkpoint
from xelungseg.learning.cases import find_cases, has_cases
from xelungseg.learning.recipe import PRESETS, Recipe
from xelungseg.learning.sources import SimulatedScans, Source
from xelungseg.learning.stored import StoredScans
from xelungseg.learning.team import joined
from xelungseg.learning.trainer import Report, Trainer
from xelungseg.segmentation.architecture import Architecture
from xelungseg.segmentation.grid import Grid
from xelungseg.segmentation.model import CARD, CHECKPOINT, PUBLISHED_DESIGN, Design, Model
from xelungseg.segmentation.torch_runtime import load_network
from xelungseg.segmentation.vnet import VNet
from xelungseg.study.folder import Study

DESIGNS = {
    "compact": Design(),
    "published": PUBLISHED_DESIGN,
    "small": Design(Architecture((8, 16, 32, 64), (1, 2, 2, 2), outputs=1), Grid((64, 48, 64), 6)),
}


def train(
    data: Path,
    folder: Path,
    *,
    start: str | None = None,
    preset: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    predictor: str | None = None,
    resume: bool = False,
    device: str = "auto",
    report: Report = lambda *_: None,
    presets: Mapping[str, Recipe] = PRESETS,
) -> checkpoint.Run | None:
    """Train a model into `folder`. A resumed run keeps its settings; those given must agree.

    Of several processes, only the leader gets the run back.
    """
    with joined(device) as team:
        _check_folder(folder, resume)
        parent = Model.load(start) if start else None
        asked = {"preset": preset, "steps": steps, "minutes": minutes, "seed": seed}
        asked |= {"predictor": predictor, "started_from": parent.name if parent else None}
        if resume:
            run = _stored_run(folder, asked)
        else:
            run = checkpoint.Run(_new_settings(asked, parent, presets, has_cases(data)))
        source = _open_source(data, run.settings)
        if run.settings.setdefault("data", source.description) != source.description:
            raise XeLungSegError(
                f"{data} is not the data that the run in {folder} began with. "
                "Resume it with that data, or train in a new folder."
            )
        torch.manual_seed(run.settings["seed"])
        architecture = Design.from_json(run.settings["design"]).architecture
        network = load_network(parent) if parent else VNet(architecture)
        with _alone_in(folder) if team.leads else nullcontext():
            _check_folder(folder, resume)  # Preparing the data gave another run time to get there.
            if resume:  # Or to move on.
                run = replace(checkpoint.read_run(folder / CHECKPOINT), settings=run.settings)
            Trainer(run, network, source, folder, team).train(report)
        return run if team.leads else None


def _stored_run(folder: Path, asked: dict[str, Any]) -> checkpoint.Run:
    run = checkpoint.read_run(folder / CHECKPOINT)
    for name, value in asked.items():
        if value is not None and value != run.settings.get(name):
            raise XeLungSegError(
                f"The run in {folder} has {name} {run.settings.get(name)}, not {value}. "
                "Resume it as it was, or train in a new folder."
            )
    return run


def _new_settings(
    asked: dict[str, Any], parent: Model | None, presets: Mapping[str, Recipe], is_stored: bool
) -> dict[str, Any]:
    preset = asked["preset"] or ("fine-tune" if parent else "bundled")
    recipe = presets[preset]
    if recipe.keeps_statistics and not parent:
        raise XeLungSegError(f"Preset {preset} needs a model to start from. Add --from bundled.")
    if asked["predictor"] and "predictor" not in recipe.stages:
        raise XeLungSegError(f"Preset {preset} has no predictor. Leave out --predictor.")
    recipe = replace(
        recipe if is_stored else recipe.for_shapes(),
        steps=asked["steps"] or recipe.steps,
        predictor_input=asked["predictor"] or recipe.predictor_input,
    )
    design = parent.design if parent else DESIGNS[recipe.size]
    settled = {"preset": preset, "seed": asked["seed"] or 0}
    settled |= {"recipe": asdict(recipe), "design": asdict(design)}
    return json.loads(json.dumps(asked | settled))


def _open_source(data: Path, settings: dict[str, Any]) -> Source:
    if not data.is_dir():
        raise XeLungSegError(f"{data} is not a folder. Name a folder of lung shapes or of cases.")
    if not has_cases(data):
        return SimulatedScans(data, settings["seed"])
    if Study.exists(data):  # Readers may go on saving while the run is stopped.
        settings.setdefault("reviews", Study.open(data).accepted_reviews())
    cases = find_cases(data, settings.get("reviews"))
    return StoredScans(cases, settings["seed"], Recipe(**settings["recipe"]))


def _check_folder(folder: Path, resume: bool) -> None:
    unfinished = (folder / CHECKPOINT).exists()
    if (folder / CARD).exists():
        raise XeLungSegError(
            f"{folder} holds a finished model, which is never overwritten. Choose a new folder."
        )
    if unfinished and not resume:
        raise XeLungSegError(
            f"{folder} holds an unfinished run. Add --resume, or choose a new folder."
        )
    if resume and not unfinished:
        raise XeLungSegError(
            f"{folder} has no run to resume. Check the folder, or leave out --resume."
        )


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """The system drops this lock when its process dies, so a kill never blocks a resume."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise XeLungSegError(
            f"Another process is training in {folder}. Wait for it, or stop it."
        ) from error
    except OSError as error:
        raise XeLungSegError(
            f"Cannot write in {folder}: {first_line(error)}. Choose another place."
        ) from error
    try:
        yield
    finally:
        lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
