"""Training recipes, as data."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """Training has two phases, and its learning rate falls linearly to zero across both.

    The first takes a random `crop` of the grid, which is quicker. The last, `settling_share` of
    the run, sees the whole grid with batch normalisation frozen, exactly as inference will.
    """

    steps: int
    learning_rate: float
    settling_share: float
    batch: int = 2
    crop: tuple[int, int, int] = (80, 64, 80)
    weight_decay: float = 0.03
    warm_up_share: float = 0.01

    def rate_at(self, progress: float) -> float:
        return self.learning_rate * min(0.05 + progress / self.warm_up_share, 1 - progress)

    def is_settling(self, progress: float) -> bool:
        return progress >= 1 - self.settling_share


PRESETS = {
    "bundled": Recipe(steps=25_000, learning_rate=3e-3, settling_share=0.2),
    "fine-tune": Recipe(steps=1_000, learning_rate=3e-4, settling_share=1.0),
}
