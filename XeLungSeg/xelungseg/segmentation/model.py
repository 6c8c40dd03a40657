"""A model is a folder: `model.json`, the weights for PyTorch and the graph for ONNX Runtime."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import atomic
from xelungseg.segmentation.architecture import PUBLISHED, Architecture
from xelungseg.segmentation.grid import Grid, Normalisation

FORMAT_VERSION = 2
BUNDLED = Path(__file__).parents[1] / "models" / "bundled"
CARD, WEIGHTS, GRAPH = "model.json", "weights.safetensors", "graph.onnx"
CHECKPOINT = "checkpoint.safetensors"
"""In a folder whose training is unfinished."""
REMEDY = "Restore the model's folder from a copy, or reinstall xelungseg for the bundled model."


@dataclass(frozen=True)
class Design:
    """All that must be the same in training and in inference."""

    architecture: Architecture = Architecture()
    grid: Grid = Grid()
    normalisation: Normalisation = Normalisation()

    @classmethod
    def from_json(cls, card: dict[str, Any]) -> Design:
        def part(name: str) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in card[name].items()}

        return cls(
            Architecture(**part("architecture")),
            Grid(**part("grid")),
            Normalisation(**part("normalisation")),
        )


PUBLISHED_DESIGN = Design(PUBLISHED, Grid((128,) * 3, 3.125, False), Normalisation(z_score=True))
"""As the authors' pipeline runs it, on a 400 mm field of view."""


@dataclass(frozen=True)
class Model:
    folder: Path
    design: Design
    checksums: dict[str, str]

    @classmethod
    def load(cls, model: str | os.PathLike[str] = "bundled") -> Model:
        folder = BUNDLED if model == "bundled" else Path(model)
        if not (folder / CARD).is_file():
            raise XeLungSegError(
                f"{folder} is not a model: it has no {CARD}. "
                "Name a folder that `xelungseg train` has finished, or `bundled`."
            )
        try:
            card = json.loads((folder / CARD).read_bytes())
            if card["format_version"] > FORMAT_VERSION:
                raise XeLungSegError(
                    f"{folder} has model format {card['format_version']}, and this release reads "
                    f"up to {FORMAT_VERSION}. Upgrade xelungseg."
                )
            checksums = {name: card["sha256"][name] for name in (WEIGHTS, GRAPH)}
            loaded = cls(folder, Design.from_json(card), checksums)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise XeLungSegError(
                f"{folder / CARD} is damaged ({first_line(error)}). {REMEDY}"
            ) from error
        for name in (WEIGHTS, GRAPH):
            loaded._verify(name)
        return loaded

    @property
    def name(self) -> str:
        """The folder's name and the start of the weights' checksum, for a result's record."""
        return f"{self.folder.resolve().name}@{self.checksums[WEIGHTS][:12]}"

    def _verify(self, name: str) -> None:
        path = self.folder / name
        try:
            with path.open("rb") as stream:
                checksum = hashlib.file_digest(stream, "sha256").hexdigest()
        except OSError as error:
            raise XeLungSegError(
                f"{path} cannot be read ({first_line(error)}). {REMEDY}"
            ) from error
        if checksum != self.checksums[name]:
            raise XeLungSegError(f"{path} is damaged: its checksum is wrong. {REMEDY}")


def write_model(
    folder: Path, design: Design, weights: bytes, graph: bytes, record: dict[str, Any]
) -> None:
    """Write a model. The card goes last: until it is there, the folder is not a model."""
    contents = {WEIGHTS: weights, GRAPH: graph}
    card = {
        "format_version": FORMAT_VERSION,
        "input_channels": ["gas"],
        **asdict(design),
        "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()},
        **record,
    }
    contents[CARD] = (json.dumps(card, indent=2) + "\n").encode()
    for name, data in contents.items():
        with atomic.staged(folder / name) as temporary:
            temporary.write_bytes(data)
