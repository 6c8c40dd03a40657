"""The abstract's architecture as a command, in PyTorch with RANDOM weights: for timing only.

published_vnet.py WEIGHTS              writes random weights
published_vnet.py WEIGHTS SCAN MASK    segments a 128³ scan
"""

import sys

import nibabel
import numpy as np
import torch
from safetensors.torch import load_file, save_file

from xelungseg.segmentation.architecture import PUBLISHED
from xelungseg.segmentation.vnet import VNet


def load(weights):
    with torch.device("meta"):  # Spares it the time of drawing weights that are then replaced.
        network = VNet(PUBLISHED)
    network.load_state_dict(load_file(weights), assign=True)
    return network.eval().to(memory_format=torch.channels_last_3d)


def segment(network, voxels):
    voxels = np.abs(voxels).astype(np.float32, order="C")
    image = torch.from_numpy((voxels - voxels.mean()) / voxels.std())[None, None]
    with torch.inference_mode():
        return (network(image)[0, 0] > 0).numpy().astype(np.uint8)


if __name__ == "__main__":
    weights, *paths = sys.argv[1:]
    if paths:
        scan = nibabel.load(paths[0])
        mask = segment(load(weights), np.asarray(scan.dataobj))
        nibabel.save(nibabel.Nifti1Image(mask, scan.affine), paths[1])
    else:
        save_file(VNet(PUBLISHED).state_dict(), weights)
