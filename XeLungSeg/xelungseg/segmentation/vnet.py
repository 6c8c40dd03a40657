"""The V-Net (Milletari et al. 2016). It lives here because GPU inference runs it too."""

from __future__ import annotations

import torch
from torch import nn

from xelungseg.segmentation.architecture import Architecture


def _unit(convolution: nn.Conv3d | nn.ConvTranspose3d) -> nn.Sequential:
    norm = nn.BatchNorm3d(convolution.out_channels, momentum=0.02)
    return nn.Sequential(convolution, norm, nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int, count: int, kernel: int) -> None:
        super().__init__()
        sizes = [inputs] + [width] * (count - 1)
        self.units = nn.Sequential(
            *(_unit(nn.Conv3d(size, width, kernel, padding=kernel // 2)) for size in sizes)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.units(x) + x


class VNet(nn.Module):
    """Maps (batch, inputs, x, y, z) images to logits of the same size."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        widths, kernel, stride = architecture.widths, architecture.kernel, architecture.stride
        self.entry: nn.Module
        self.exit: nn.Module
        if stride == 1:
            first = architecture.inputs
            self.entry = nn.Identity()
            self.exit = nn.Conv3d(2 * widths[0], architecture.outputs, 1)
        else:
            first = widths[0]
            self.entry = _unit(
                nn.Conv3d(architecture.inputs, first, 2 * stride, stride, stride // 2)
            )
            self.exit = nn.ConvTranspose3d(2 * first, architecture.outputs, stride, stride)
        if architecture.published_exit:
            last = _unit(nn.Conv3d(architecture.outputs, architecture.outputs, 1))[:-1]
            self.exit = nn.Sequential(_unit(self.exit), last)

        self.encoders = nn.ModuleList(
            _Residual(size, width, count, kernel)
            for size, width, count in zip(
                (first, *widths[1:]), widths, architecture.down_convolutions, strict=True
            )
        )
        self.downs = nn.ModuleList(
            _unit(nn.Conv3d(fine, coarse, 2, 2))
            for fine, coarse in zip(widths, widths[1:], strict=False)
        )
        from_below = (*(2 * width for width in widths[1:-1]), widths[-1])
        self.ups = nn.ModuleList(
            _unit(nn.ConvTranspose3d(coarse, fine, 2, 2))
            for fine, coarse in zip(widths, from_below, strict=False)
        )
        self.decoders = nn.ModuleList(
            _Residual(2 * width, 2 * width, count, kernel)
            for width, count in zip(widths[:-1], architecture.up_convolutions, strict=True)
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = self.encoders[0](self.entry(image))
        skips = []
        for level, down in enumerate(self.downs):
            skips.append(x)
            x = self.encoders[level + 1](down(x))
        for level in reversed(range(len(skips))):
            x = self.decoders[level](torch.cat([self.ups[level](x), skips.pop()], dim=1))
        return self.exit(x)
