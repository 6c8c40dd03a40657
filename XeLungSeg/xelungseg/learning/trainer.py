"""The training loop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from xelungseg.errors import XeLungSegError
from xelungseg.learning import checkpoint, validation
from xelungseg.learning.checkpoint import Run
from xelungseg.learning.examples import batches, random_crop
from xelungseg.learning.graph import export_model
from xelungseg.learning.optimiser import Optimiser
from xelungseg.learning.recipe import Recipe
from xelungseg.learning.sources import Source
from xelungseg.learning.stages import STAGES, Batch, Networks, Stage
from xelungseg.learning.team import Team
from xelungseg.segmentation.model import CHECKPOINT, Design
from xelungseg.segmentation.vnet import VNet

CHECKPOINT_SECONDS, CHECKPOINT_SHARE = 5, 0.03
"""The least time between checkpoints, and the most of the run's time that they may take."""
VALIDATIONS, LEAST_STEPS_BETWEEN, VALIDATION_SHARE = 10, 20, 0.1
CURVE_POINTS = 200

Report = Callable[[Run, float, float], None]
"""Called after each step with the run, its progress from 0 to 1, and the step's loss."""


class Trainer:
    """Takes a run from wherever it stands to a finished model folder."""

    def __init__(self, run: Run, network: VNet, source: Source, folder: Path, team: Team) -> None:
        self.run, self.source, self.folder, self.team = run, source, folder, team
        self.design = Design.from_json(run.settings["design"])
        self.recipe = Recipe(**run.settings["recipe"])
        self.nets = Networks(network, self.design.grid.shape, self.recipe).to(team.device)
        self.nets.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.checkpoint, self._next_validation = folder / CHECKPOINT, 0.0
        self._begin_stage()
        if self.checkpoint.exists():
            checkpoint.restore(self.checkpoint, self.nets, self.optimiser)

    @property
    def stage(self) -> Stage:
        return STAGES[self.recipe.stages[self.run.stage]]

    @property
    def stage_progress(self) -> float:
        run, minutes = self.run, self.run.settings["minutes"]
        step, second = run.stage_began
        if minutes:
            return min((run.seconds - second) * len(self.recipe.stages) / 60 / minutes, 1)
        return (run.step - step) / self.recipe.steps

    @property
    def progress(self) -> float:
        return (self.run.stage + self.stage_progress) / len(self.recipe.stages)

    def train(self, report: Report) -> None:
        run, team = self.run, self.team
        most = min(team.cores // 3, 8) if team.device == "cpu" else min(team.cores - 1, 12)
        self._simulators = max(1, most)
        torch.set_num_threads(max(1, team.cores - self._simulators))
        torch.backends.cudnn.deterministic = True
        team.meet()  # Everyone has looked at the folder before the leader changes it.
        self._save()
        self._train_stage(report)
        while run.stage + 1 < len(self.recipe.stages):
            run.stage, run.stage_began = run.stage + 1, (run.step, run.seconds)
            self._begin_stage()
            self._train_stage(report)
        if team.leads:
            self._finish()

    def _begin_stage(self) -> None:
        self.nets.requires_grad_(False)
        self._trained = torch.nn.ModuleList(map(self.nets.get_submodule, self.stage.trains))
        parameters = list(self._trained.requires_grad_(True).parameters())
        self.optimiser = Optimiser(parameters, self.recipe.weight_decay)

    def _train_stage(self, report: Report) -> None:
        run, team, size = self.run, self.team, self.recipe.batch
        proton = "predictor" in self.stage.trains and self.recipe.predictor_input == "proton"
        self._held_back = self.source.validation(proton) if team.leads else []
        first, stride = (run.step * team.size + team.rank) * size, team.size * size
        stream = batches(
            lambda number: self.source.draw(number, proton),
            self.design,
            range(first, first + size),
            stride,
            self._simulators,
        )
        started = time.monotonic() - run.seconds
        with closing(stream):
            while self.stage_progress < 1:
                before = self.stage_progress
                figures = torch.tensor([self._step(*next(stream)), time.monotonic() - started])
                team.average([figures := figures.to(team.device)])
                loss, run.seconds = figures.tolist()
                if not math.isfinite(loss):
                    raise XeLungSegError(
                        f"The loss is not a number at step {run.step + 1}. "
                        "Check the data, then train again."
                    )
                run.step += 1
                if team.leads:
                    self._record(loss, before)
                    report(run, self.progress, loss)

    def _step(self, examples: np.ndarray, rehearsed: list[bool]) -> float:
        recipe, stage, progress = self.recipe, self.stage, self.stage_progress
        settling = recipe.is_settling(progress)
        if recipe.crop and not (settling or stage.uses_prior):
            rng = np.random.default_rng([self.run.settings["seed"], 3, self.run.step])
            examples = random_crop(examples, recipe.crop, rng)
        self.nets.eval()
        self._trained.train(not (settling or recipe.keeps_statistics))
        tensors = torch.from_numpy(examples).to(self.team.device)
        with torch.autocast(self.team.device, torch.bfloat16, enabled=self.team.has_bfloat16):
            if any(rehearsed):
                taught = self.nets.as_parent_sees(Batch(*tensors.unbind(1)))
                tensors[rehearsed] = torch.stack(taught, 1)[rehearsed]
            loss = stage.loss(self.nets, Batch(*tensors.unbind(1)))
        self.nets.zero_grad()
        loss.backward()
        gradients = [p.grad for p in self._trained.parameters() if p.grad is not None]
        self.team.average(gradients + [b for b in self._trained.buffers() if b.is_floating_point()])
        torch.nn.utils.clip_grad_norm_(self._trained.parameters(), 1.0)
        self.optimiser.step(recipe.rate_at(progress))
        return loss.item()

    def _record(self, loss: float, before: float) -> None:
        """After a step that began at a stage progress of `before`."""
        run, now = self.run, self.stage_progress
        run.loss += (loss - run.loss) / min(run.step - run.stage_began[0], 50)
        if self.progress >= len(run.curve) / CURVE_POINTS:
            run.curve.append((round(self.progress, 4), round(run.loss, 6)))
        is_due = int(now * VALIDATIONS) > int(before * VALIDATIONS)
        last = run.history[-1]["step"] if run.history else 0
        is_due &= run.step - last >= LEAST_STEPS_BETWEEN and run.seconds >= self._next_validation
        if self._held_back and (now >= 1 or is_due):
            self._validate()
        if now >= 1 or run.seconds >= self._next_save:
            self._save()

    def _validate(self) -> None:
        run, seconds, start = self.run, 30 + self.run.seconds / 50, time.monotonic()
        scores = validation.scores(
            self.nets, self.stage, self._held_back, self.design, self.team.device, seconds
        )
        where = {"stage": self.recipe.stages[run.stage], "progress": round(self.progress, 4)}
        dice = round(float(np.mean(scores)), 4)
        run.history.append(where | {"step": run.step, "dice": dice, "scans": len(scores)})
        self._next_validation = run.seconds + (time.monotonic() - start) / VALIDATION_SHARE

    def _save(self) -> None:
        start = time.monotonic()
        if self.team.leads:
            checkpoint.write(self.checkpoint, self.run, self.nets, self.optimiser)
        wait = max(CHECKPOINT_SECONDS, (time.monotonic() - start) / CHECKPOINT_SHARE)
        self._next_save = self.run.seconds + wait

    def _finish(self) -> None:
        run = self.run
        record = {
            "training_data": self.source.description,
            "recipe": {
                **{name: run.settings[name] for name in ("preset", "started_from", "seed")},
                **asdict(self.recipe),
                "steps": run.step,
                "minutes": round(run.seconds / 60, 1),
                "device": self.team.device,
                "processes": self.team.size,
                "torch": torch.__version__,
            },
            "scores": {"held_back_dice": run.history},
        }
        export_model(self.folder, self.nets.segmenter, self.design, record)
        self.checkpoint.unlink()
