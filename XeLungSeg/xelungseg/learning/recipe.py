"""Training recipes, as data."""

from __future__ import annotations

from dataclasses import dataclass, replace

EVERY_STAGE = ("dice-focal", "encoder-decoder", "predictor", "joint", "perceptual")


@dataclass(frozen=True)
class Recipe:
    """Each stage takes `steps` in two phases, and its learning rate falls to zero across both.

    The first takes a random `crop` of the grid, if there is one, which is quicker. The last,
    `settling_share` of the stage, sees the whole grid with batch normalisation frozen, exactly as
    inference will. With `keeps_statistics` it is frozen from the start.
    """

    steps: int
    learning_rate: float
    settling_share: float
    batch: int = 2
    """On a CPU, PyTorch takes longer over one scan than over two where kernels are 3³."""
    crop: tuple[int, int, int] | None = (80, 64, 80)
    weight_decay: float = 0.03
    warm_up_share: float = 0.01
    keeps_statistics: bool = False
    size: str = "compact"
    """Of a network that starts from nothing: a key of `training.DESIGNS`."""
    stages: tuple[str, ...] = ("dice-focal",)
    """Keys of `stages.STAGES`."""
    predictor_input: str = "gas"
    registration: bool = False
    template_share: float = 0.0
    """Of stored scans that are carried into another subject's anatomy."""
    rehearsal_share: float = 0.0
    """Of scans that are simulated, and on which the network must answer as its parent does."""

    def rate_at(self, progress: float) -> float:
        return self.learning_rate * min(0.05 + progress / self.warm_up_share, 1 - progress)

    def is_settling(self, progress: float) -> bool:
        return progress >= 1 - self.settling_share

    def for_shapes(self) -> Recipe:
        """Simulated scans are aligned and balanced already, and each has an anatomy of its own."""
        return replace(self, registration=False, template_share=0.0, rehearsal_share=0.0)


_BASELINE = Recipe(126_000, 1e-3, 0.2, 1, None, size="published", stages=("cross-entropy",))
PRESETS = {
    "bundled": Recipe(steps=25_000, learning_rate=3e-3, settling_share=0.2),
    "fine-tune": Recipe(
        steps=800,
        learning_rate=5e-4,
        settling_share=0.15,
        warm_up_share=0.03,
        keeps_statistics=True,
        template_share=0.5,
        rehearsal_share=0.25,
    ),
    "paper": replace(_BASELINE, stages=EVERY_STAGE, registration=True, template_share=0.5),
    "cross-entropy": _BASELINE,
}
