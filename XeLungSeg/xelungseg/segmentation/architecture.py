"""What a V-Net looks like, as plain data that needs no torch."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """Per level, from fine to coarse: its width, and its convolutions going down and coming up.

    The coarsest level is passed once, so `up_convolutions` is one shorter. With a `stride` of 2
    the first level runs at half the grid's resolution, which makes the whole net 8 times cheaper.
    Output 0 is the cavity's logit; output 1, if there is one, is the logit of right against left.
    The `published_exit` passes them through a rectifier and one more 1³ convolution.
    """

    widths: tuple[int, ...] = (16, 32, 64, 96)
    down_convolutions: tuple[int, ...] = (1, 2, 3, 3)
    up_convolutions: tuple[int, ...] = (1, 1, 1)
    kernel: int = 3
    stride: int = 2
    inputs: int = 1
    outputs: int = 2
    published_exit: bool = False


PUBLISHED = Architecture(
    widths=(16, 32, 64, 128, 256),
    down_convolutions=(1, 2, 3, 3, 3),
    up_convolutions=(1, 2, 3, 3),
    kernel=5,
    stride=1,
    outputs=1,
    published_exit=True,
)
"""The abstract's network, layer for layer."""
