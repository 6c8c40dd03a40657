"""The training losses. Tensors are (batch, x, y, z); targets are shares of a voxel, from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

VOXELS = (1, 2, 3)
FOCAL_WEIGHT = 0.1
PERCEPTUAL_WEIGHT = 0.001
SIDE_WEIGHT = 0.1


def paper_loss(
    logits: Tensor, cavity: Tensor, darkness: Tensor, encoder: Callable[[Tensor], Tensor]
) -> Tensor:
    """The abstract's Dice + 0.1 focal + 0.001 perceptual."""
    perceptual = code_distance(encoder(logits.sigmoid()), encoder(cavity))
    return cavity_loss(logits, cavity, darkness) + PERCEPTUAL_WEIGHT * perceptual


def cavity_loss(logits: Tensor, cavity: Tensor, darkness: Tensor) -> Tensor:
    """The abstract's Dice + 0.1 focal."""
    return dice_loss(logits.sigmoid(), cavity) + FOCAL_WEIGHT * focal_loss(logits, cavity, darkness)


def dice_loss(probability: Tensor, cavity: Tensor) -> Tensor:
    """The V-Net's Dice loss. With squared terms, a voxel's true share is the best answer."""
    overlap = (probability * cavity).sum(VOXELS)
    total = probability.square().sum(VOXELS) + cavity.square().sum(VOXELS)
    return (1 - (2 * overlap + 1) / (total + 1)).mean()


def focal_loss(
    logits: Tensor, cavity: Tensor, darkness: Tensor, alpha: float = 0.6, defect_gain: float = 1.0
) -> Tensor:
    """Focal loss (gamma 2), summed and divided by the cavity's size.

    A missed voxel weighs `alpha` and an extra one 1 - alpha. Missing lung that has no gas
    (darkness 1) costs a further 1 + `defect_gain` times as much.
    """
    missed = alpha * (1 + defect_gain * darkness) * cavity * softplus(-logits)
    extra = (1 - alpha) * (1 - cavity) * softplus(logits)
    focus = (logits.sigmoid() - cavity).square()
    return ((focus * (missed + extra)).sum(VOXELS) / (cavity.sum(VOXELS) + 1)).mean()


def cross_entropy(logits: Tensor, cavity: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, cavity)


def code_distance(code: Tensor, target: Tensor) -> Tensor:
    """The Euclidean distance between two (batch, length) shape codes."""
    return (code - target).norm(dim=1).mean()


def side_loss(logits: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Cross entropy of right against left inside the lungs. A mask without sides adds nothing."""
    entropy = (left + right) * softplus(logits) - right * logits
    return (entropy.sum(VOXELS) / ((left + right).sum(VOXELS) + 1)).mean()
