"""The Keras weights of Duke's V-Net as an ordinary model folder."""

from __future__ import annotations

import hashlib
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import fx, nn

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import atomic, geometry
from xelungseg.imaging.volume import Volume
from xelungseg.learning.graph import export_model
from xelungseg.segmentation.model import PUBLISHED_DESIGN, Design
from xelungseg.segmentation.vnet import VNet

KERAS_EPSILON = 1e-3
REMEDY = "Give model_ANATOMY_VEN.h5 of Duke's gas-exchange pipeline."


def import_keras(path: Path, folder: Path, design: Design = PUBLISHED_DESIGN) -> None:
    """Layers are matched by their order and shapes, as Keras does. Their names play no part."""
    with atomic.new_folder(folder):
        try:
            with h5py.File(path, "r") as stored:
                network = _filled(VNet(design.architecture), _layers(stored), path)
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise XeLungSegError(
                f"{path} cannot be read as Keras weights ({first_line(error)}). {REMEDY}"
            ) from error
        with path.open("rb") as stream:
            checksum = hashlib.file_digest(stream, "sha256").hexdigest()
        record = {"training_data": {"kind": "unknown: imported from Keras", "sha256": checksum}}
        export_model(folder, network, design, record | {"recipe": {}, "scores": {}})


def _layers(stored: h5py.File) -> list[list[h5py.Dataset]]:
    root = stored.get("model_weights", stored)
    groups = [root[name] for name in root.attrs["layer_names"]]
    layers = [[group[name] for name in group.attrs["weight_names"]] for group in groups]
    return [layer for layer in layers if layer]


def _filled(network: VNet, layers: list[list[h5py.Dataset]], path: Path) -> VNet:
    steps = fx.symbolic_trace(network).graph.nodes
    called = [network.get_submodule(step.target) for step in steps if step.op == "call_module"]
    modules = [module for module in called if module.state_dict()]
    if len(layers) != len(modules):
        raise XeLungSegError(
            f"{path} has {len(layers)} layers with weights, and the V-Net {len(modules)}. {REMEDY}"
        )
    for number, (module, layer) in enumerate(zip(modules, layers, strict=True), 1):
        tensors = [tensor for tensor in module.state_dict().values() if tensor.ndim]
        wanted = [(*tensor.shape[2:], *tensor.shape[1::-1]) for tensor in tensors]
        if (found := [stored.shape for stored in layer]) != wanted:
            raise XeLungSegError(
                f"Layer {number} of {path} has weights of shape {found[0]}, where the 3D V-Net has "
                f"{wanted[0]}. {REMEDY}"
            )
        for tensor, stored in zip(tensors, layer, strict=True):
            values = np.asarray(stored, np.float32)
            if not np.isfinite(values).all():
                raise ValueError(f"layer {number} holds values that are not numbers")
            tensor.copy_(torch.from_numpy(_kernel(values) if values.ndim == 5 else values))
        if isinstance(module, nn.BatchNorm3d):
            tensors[-1] += KERAS_EPSILON - module.eps
    return network


def _kernel(values: np.ndarray) -> np.ndarray:
    """Channels first, and turned from the order of Duke's arrays to the RAS order of our grid."""
    size = values.shape[:3]
    cells = np.arange(np.prod(size)).reshape(size)
    order = Volume(cells, geometry.affine_of(size, (1, 1, 1), geometry.DUKE_AXES)).in_ras_order()
    return values.reshape(-1, *values.shape[3:])[order.voxels].transpose(4, 3, 0, 1, 2)
