"""The stages of training: which networks each one changes, and by what loss."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from xelungseg.learning import losses
from xelungseg.learning.prior import Decoder, Encoder
from xelungseg.learning.recipe import Recipe
from xelungseg.segmentation.vnet import VNet


class Batch(NamedTuple):
    """The channels that `examples.make_example` stacks."""

    image: Tensor
    cavity: Tensor
    darkness: Tensor
    left: Tensor
    right: Tensor


class Networks(nn.Module):
    """The segmenter, and those that a recipe needs only in order to train it."""

    encoder: Encoder

    def __init__(self, segmenter: VNet, grid: tuple[int, ...], recipe: Recipe) -> None:
        super().__init__()
        self.segmenter = segmenter
        if recipe.rehearsal_share:
            self.parent = deepcopy(segmenter)
        if any(STAGES[name].uses_prior for name in recipe.stages):
            self.encoder, self.decoder = Encoder(grid), Decoder(grid)
            self.predictor = Encoder(grid)

    def as_parent_sees(self, batch: Batch) -> Batch:
        """The parent's own answers as targets. Until the segmenter drifts, they pull nowhere."""
        cavity, *side = (logits.sigmoid() for logits in _logits(self.parent, batch.image))
        right = cavity * (side[0] if side else 0)
        return batch._replace(cavity=cavity, left=cavity - right, right=right)


def _logits(network: VNet, image: Tensor) -> list[Tensor]:
    output = network(image[:, None].contiguous(memory_format=torch.channels_last_3d))
    return [channel.float().contiguous() for channel in output.unbind(1)]


Loss = Callable[[Networks, Batch], Tensor]


@dataclass(frozen=True)
class Stage:
    trains: tuple[str, ...]
    loss: Loss
    uses_prior: bool = True
    """The prior knows only whole lungs, so such a stage takes no crops."""


def _segmenter(loss: Callable[[Networks, Tensor, Batch], Tensor], uses_prior: bool) -> Stage:
    def with_sides(nets: Networks, batch: Batch) -> Tensor:
        cavity, *side = _logits(nets.segmenter, batch.image)
        sides = losses.side_loss(side[0], batch.left, batch.right) if side else 0
        return loss(nets, cavity, batch) + losses.SIDE_WEIGHT * sides

    return Stage(("segmenter",), with_sides, uses_prior)


def _reconstruction(nets: Networks, batch: Batch) -> Tensor:
    return losses.cross_entropy(nets.decoder(nets.encoder(batch.cavity)), batch.cavity)


def _prediction(nets: Networks, batch: Batch) -> Tensor:
    return losses.code_distance(nets.predictor(batch.image), nets.encoder(batch.cavity))


def _joint(nets: Networks, batch: Batch) -> Tensor:
    return _reconstruction(nets, batch) + losses.PERCEPTUAL_WEIGHT * _prediction(nets, batch)


STAGES = {
    "cross-entropy": _segmenter(lambda _, x, b: losses.cross_entropy(x, b.cavity), False),
    "dice-focal": _segmenter(lambda _, x, b: losses.cavity_loss(x, b.cavity, b.darkness), False),
    "encoder-decoder": Stage(("encoder", "decoder"), _reconstruction),
    "predictor": Stage(("predictor",), _prediction),
    "joint": Stage(("encoder", "decoder", "predictor"), _joint),
    "perceptual": _segmenter(
        lambda nets, x, b: losses.paper_loss(x, b.cavity, b.darkness, nets.encoder), True
    ),
}
