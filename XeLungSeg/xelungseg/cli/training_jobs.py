"""What Slicer can ask of the worker that retrains. Only `retrain` needs PyTorch."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xelungseg.cli import startup
from xelungseg.study.folder import Study

if TYPE_CHECKING:
    from xelungseg.learning.checkpoint import Run

Result = dict[str, Any]

TELL_SECONDS = 1


def retrain(
    folder: str, resume: str | None, start: str, minutes: float, tell: Callable[[Result], None]
) -> Result:
    """Fine-tune `start` into a new folder of the study, or go on with the run in `resume`."""
    if sys.platform != "win32":
        os.nice(10)  # The reader's own work comes first.
    train = startup.load("xelungseg.learning.training").train
    study, told = Study.open(Path(folder)), -float("inf")
    model = Path(resume) if resume else study.new_model_folder()

    def report(run: Run, progress: float, loss: float) -> None:
        nonlocal told
        if time.monotonic() - told >= TELL_SECONDS or progress >= 1:
            told = time.monotonic()
            dice = [(each.get("progress", 0), each["dice"]) for each in run.history]
            left = run.seconds * (1 - progress) / progress
            tell({"step": run.step, "seconds_left": left, "loss": run.curve, "dice": dice})

    if resume:
        train(study.folder, model, resume=True, report=report)
    else:
        train(study.folder, model, start=start, minutes=minutes, report=report)
    return {"model": str(model)}


def judge(folder: str, old: str, new: str) -> Result:
    """Both models' summaries on the study's held-back subjects, and what they amount to."""
    from xelungseg.learning.cases import find_cases
    from xelungseg.learning.evaluation import evaluate
    from xelungseg.learning.intervals import verdict
    from xelungseg.segmentation.segmenter import Segmenter

    segmenters = [Segmenter(model, "cpu") for model in (old, new)]
    cases = [case for case in find_cases(Path(folder)) if case.is_held_back]
    if not cases:
        return {"summaries": [], "verdict": verdict([], [])}
    before, after = evaluate(cases, [(each.model.name, each.predict) for each in segmenters])
    return {
        "summaries": [before["summary"], after["summary"]],
        "verdict": verdict(before["scans"], after["scans"]),
    }
