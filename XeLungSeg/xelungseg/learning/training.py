"""Starting and resuming a training run."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from xelungseg.errors import XeLungSegError
from xelungseg.learning import checkpoint
from xelungseg.learning.recipe import PRESETS
from xelungseg.learning.sources import open_source
from xelungseg.learning.trainer import Report, Trainer
from xelungseg.segmentation.model import CARD, Design, Model
from xelungseg.segmentation.torch_runtime import load_network
from xelungseg.segmentation.vnet import VNet


def train(
    data: Path,
    folder: Path,
    *,
    start: str | None = None,
    preset: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    resume: bool = False,
    device: str = "auto",
    report: Report = lambda *_: None,
) -> checkpoint.Run:
    """Train a model into `folder`. A resumed run keeps its settings; those given must agree."""
    device = _choose(device)
    _check_folder(folder, resume)
    parent = Model.load(start) if start else None
    asked = {
        "preset": preset,
        "steps": steps,
        "minutes": minutes,
        "seed": seed,
        "started_from": parent and parent.name,
    }
    if resume:
        run = checkpoint.read_run(folder / checkpoint.NAME)
        for name, value in asked.items():
            if value is not None and value != run.settings[name]:
                raise XeLungSegError(
                    f"The run in {folder} has {name} {run.settings[name]}, not {value}. "
                    "Resume it as it was, or train in a new folder."
                )
    else:
        run = checkpoint.Run(_new_settings(asked, parent))
    source = open_source(data, run.settings["seed"])
    if run.settings.setdefault("data", source.description) != source.description:
        raise XeLungSegError(
            f"{data} is not the data that the run in {folder} began with. "
            "Resume it with that data, or train in a new folder."
        )
    torch.manual_seed(run.settings["seed"])
    architecture = Design.from_json(run.settings["design"]).architecture
    network = load_network(parent) if parent else VNet(architecture)
    Trainer(run, network, source, folder, device).train(report)
    return run


def _new_settings(asked: dict[str, Any], parent: Model | None) -> dict[str, Any]:
    preset = asked["preset"] or ("fine-tune" if parent else "bundled")
    if preset == "fine-tune" and not parent:
        raise XeLungSegError("Preset fine-tune needs a model to start from. Add --from bundled.")
    recipe = PRESETS[preset]
    return json.loads(
        json.dumps(
            asked
            | {
                "preset": preset,
                "seed": asked["seed"] or 0,
                "recipe": asdict(replace(recipe, steps=asked["steps"] or recipe.steps)),
                "design": asdict(parent.design if parent else Design()),
            }
        )
    )


def _check_folder(folder: Path, resume: bool) -> None:
    unfinished = (folder / checkpoint.NAME).exists()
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


def _choose(device: str) -> str:
    if device == "cuda" and not torch.cuda.is_available():
        raise XeLungSegError(
            "PyTorch finds no CUDA GPU. Install its CUDA build, or use --device cpu."
        )
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
