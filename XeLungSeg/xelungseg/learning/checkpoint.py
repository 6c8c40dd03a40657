"""The state of an unfinished run, in one safetensors file. Nothing is pickled."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import atomic
from xelungseg.learning.optimiser import Optimiser

FORMAT_VERSION = 2


@dataclass
class Run:
    """What was asked for, and how far it has come."""

    settings: dict[str, Any]
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    """Each validation's stage, step, progress and mean Dice, and how many scans that is of."""
    stage: int = 0
    stage_began: tuple[int, float] = (0, 0.0)
    """At which step and second."""
    loss: float = 0.0
    """A running mean."""
    curve: list[tuple[float, float]] = field(default_factory=list)
    """Progress and loss."""


def tensors_of(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}


def write(path: Path, run: Run, network: torch.nn.Module, optimiser: Optimiser) -> None:
    state = {name: tensor.cpu().contiguous() for name, tensor in optimiser.state().items()}
    tensors = tensors_of(network) | state
    metadata = {"format_version": str(FORMAT_VERSION), "run": json.dumps(asdict(run))}
    with atomic.staged(path) as temporary:
        temporary.write_bytes(save(tensors, metadata))


def read_run(path: Path) -> Run:
    try:
        with safe_open(path, "pt") as stored:
            metadata = stored.metadata()
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise XeLungSegError(f"{path} was written by a newer release. Upgrade xelungseg.")
        return Run(**json.loads(metadata["run"]))
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise XeLungSegError(
            f"{path} is damaged ({first_line(error)}). Train again in a new folder."
        ) from error


def restore(path: Path, network: torch.nn.Module, optimiser: Optimiser) -> None:
    with safe_open(path, "pt") as stored:
        tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        prefix = "segmenter." if stored.metadata()["format_version"] == "1" else ""
    network.load_state_dict({prefix + k: tensor for k, tensor in tensors.items() if "/" not in k})
    state = optimiser.state()
    for name, tensor in tensors.items():
        if "/" in name:
            state[name].copy_(tensor)
