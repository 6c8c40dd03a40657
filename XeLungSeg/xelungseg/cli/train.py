"""`xelungseg train`."""

from __future__ import annotations

from argparse import Namespace
from contextlib import closing

from tqdm import tqdm

from xelungseg.learning.checkpoint import Run
from xelungseg.learning.training import train

BAR = "{percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"


class _Progress:
    """A bar that appears with the first step, so that bad input still gets a single line."""

    def __init__(self) -> None:
        self.bar: tqdm | None = None
        self.loss = 0.0

    def __call__(self, run: Run, progress: float, loss: float) -> None:
        if self.bar is None:
            self.bar = tqdm(total=1, initial=progress, bar_format=BAR, mininterval=1, smoothing=0)
            self.loss = loss
        self.loss += 0.02 * (loss - self.loss)
        dice = f", held-back Dice {run.history[-1]['dice']:.3f}" if run.history else ""
        self.bar.set_postfix_str(f"step {run.step}, loss {self.loss:.4f}{dice}", refresh=False)
        self.bar.update(progress - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


def run(options: Namespace) -> int:
    with closing(_Progress()) as progress:
        finished = train(
            options.data,
            options.output,
            start=options.start,
            preset=options.preset,
            steps=options.steps,
            minutes=options.minutes,
            seed=options.seed,
            resume=options.resume,
            device=options.device,
            report=progress,
        )
    score = (
        f"Dice on held-back data: {finished.history[-1]['dice']:.3f}."
        if finished.history
        else "No subject was held back, so it has no score."
    )
    print(f"Wrote {options.output} after {finished.step} steps. {score}")
    return 0
