"""The training loop."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from xelungseg.errors import XeLungSegError
from xelungseg.imaging.volume import dice
from xelungseg.learning import checkpoint
from xelungseg.learning.checkpoint import Run
from xelungseg.learning.examples import batches, random_crop
from xelungseg.learning.graph import export_graph
from xelungseg.learning.losses import total_loss
from xelungseg.learning.optimiser import make_optimisers
from xelungseg.learning.recipe import Recipe
from xelungseg.learning.sources import Pair, Source
from xelungseg.segmentation.model import Design, write_model
from xelungseg.segmentation.predict import predict
from xelungseg.segmentation.torch_runtime import TorchRuntime
from xelungseg.segmentation.vnet import VNet

CHECKPOINT_SECONDS = 60
VALIDATIONS = 10

Report = Callable[[Run, float, float], None]
"""Called after each step with the run, its progress from 0 to 1, and the step's loss."""


class Trainer:
    """Takes a run from wherever it stands to a finished model folder."""

    def __init__(self, run: Run, network: VNet, source: Source, folder: Path, device: str) -> None:
        self.run, self.source, self.folder, self.device = run, source, folder, device
        self.design = Design.from_json(run.settings["design"])
        self.recipe = Recipe(**run.settings["recipe"])
        self.network = network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.optimisers = make_optimisers(self.network, self.recipe.weight_decay)
        self.checkpoint = folder / checkpoint.NAME
        if self.checkpoint.exists():
            checkpoint.restore(self.checkpoint, self.network, self.optimisers)

    @property
    def progress(self) -> float:
        minutes = self.run.settings["minutes"]
        return self.run.seconds / 60 / minutes if minutes else self.run.step / self.recipe.steps

    def train(self, report: Report) -> None:
        run = self.run
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        simulators = max(1, min(cores // 3, 8) if self.device == "cpu" else min(cores - 1, 12))
        torch.set_num_threads(max(1, cores - simulators))
        torch.backends.cudnn.deterministic = True
        held_back = self.source.validation()
        self._save()
        saved, started = run.seconds, time.monotonic() - run.seconds
        with closing(
            batches(self.source, self.design, self.recipe.batch, run.step, simulators)
        ) as stream:
            while self.progress < 1:
                loss = self._step(next(stream))
                run.step += 1
                run.seconds = time.monotonic() - started
                if held_back and self.progress >= (len(run.history) + 1) / VALIDATIONS:
                    run.history.append({"step": run.step, "dice": self._validate(held_back)})
                if run.seconds - saved >= CHECKPOINT_SECONDS or self.progress >= 1:
                    self._save()
                    saved = run.seconds
                report(run, min(self.progress, 1), loss)
        self._finish()

    def _step(self, batch: np.ndarray) -> float:
        settling = self.recipe.is_settling(self.progress)
        if not settling:
            rng = np.random.default_rng([self.run.settings["seed"], 3, self.run.step])
            batch = random_crop(batch, self.recipe.crop, rng)
        self.network.train(not settling)
        tensors = torch.from_numpy(batch).to(self.device)
        with torch.autocast(self.device, torch.bfloat16, enabled=_has_bfloat16(self.device)):
            logits = self.network(tensors[:, :1].contiguous(memory_format=torch.channels_last_3d))
        loss = total_loss(logits, tensors[:, 1:])
        if not loss.isfinite():
            raise XeLungSegError(
                f"The loss is not a number at step {self.run.step + 1}. "
                "Check the data, then train again."
            )
        self.network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.recipe.rate_at(self.progress)
            optimiser.step()
        return loss.item()

    def _validate(self, pairs: list[Pair]) -> float:
        runtime = TorchRuntime(self.network, self.device)
        scores = [
            dice(predict(scan, self.design, runtime).sides.voxels, mask.voxels)
            for scan, mask in pairs
        ]
        return round(float(np.mean(scores)), 4)

    def _save(self) -> None:
        checkpoint.write(self.checkpoint, self.run, self.network, self.optimisers)

    def _finish(self) -> None:
        run = self.run
        record = {
            "training_data": self.source.description,
            "recipe": {
                **{name: run.settings[name] for name in ("preset", "started_from", "seed")},
                **asdict(self.recipe),
                "steps": run.step,
                "minutes": round(run.seconds / 60, 1),
                "device": self.device,
                "torch": torch.__version__,
            },
            "scores": {"held_back_dice": run.history},
        }
        weights = save(checkpoint.tensors_of(self.network))
        graph = export_graph(self.network, self.design)
        write_model(self.folder, self.design, weights, graph, record)
        self.checkpoint.unlink()


def _has_bfloat16(device: str) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
