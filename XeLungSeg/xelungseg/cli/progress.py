"""The progress bar of a training run."""

from __future__ import annotations

from tqdm import tqdm

from xelungseg.learning.checkpoint import Run

BAR = "{desc}{percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"


class Progress:
    """A bar that appears with the first step, so that bad input still gets a single line."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._name = ""

    def named(self, name: str) -> Progress:
        """For the next of several runs."""
        self.close()
        self._name = f"{name} "
        return self

    def __call__(self, run: Run, progress: float, loss: float) -> None:
        if self._bar is None:
            form = {"bar_format": BAR, "mininterval": 1, "smoothing": 0}
            self._bar = tqdm(desc=self._name, total=1, initial=progress, **form)
        stages = run.settings["recipe"].get("stages", ())
        stage = f"{stages[run.stage]}, " if len(stages) > 1 else ""
        dice = f", held-back Dice {run.history[-1]['dice']:.3f}" if run.history else ""
        self._bar.set_postfix_str(f"{stage}step {run.step}, loss {run.loss:.4f}{dice}", False)
        self._bar.update(progress - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
