"""`xelungseg train`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import closing

from xelungseg.cli.progress import Progress
from xelungseg.learning.training import train


def run(options: Namespace) -> int:
    with closing(Progress()) as progress:
        finished = train(
            options.data,
            options.output,
            start=options.start,
            preset=options.preset,
            steps=options.steps,
            minutes=options.minutes,
            seed=options.seed,
            predictor=options.predictor,
            resume=options.resume,
            device=options.device,
            report=progress,
        )
    if not finished:
        return 0
    score = (
        f"Dice on held-back data: {finished.history[-1]['dice']:.3f}."
        if finished.history
        else "No subject was held back, so it has no score."
    )
    print(f"Wrote {options.output} after {finished.step} steps. {score}")
    return 0
