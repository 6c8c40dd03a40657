"""Inference in PyTorch: on a GPU, and while a network is still being trained."""

from __future__ import annotations

import numpy as np
import torch
from safetensors.torch import load_file

from xelungseg.segmentation.model import WEIGHTS, Model
from xelungseg.segmentation.vnet import VNet


def load_network(model: Model) -> VNet:
    network = VNet(model.design.architecture)
    network.load_state_dict(load_file(model.folder / WEIGHTS))
    return network


class TorchRuntime:
    def __init__(self, network: VNet, device: str) -> None:
        self.device = device
        self._network = network.to(device).eval()

    def __call__(self, image: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy(image)[None, None].to(self.device)
        # Full float32, so that a GPU gives the CPU's mask.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return self._network(batch)[0].cpu().numpy()
