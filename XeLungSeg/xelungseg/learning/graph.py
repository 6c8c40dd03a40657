"""Export of a network as a model folder, with the graph that ONNX Runtime runs.

The network is traced with torch.fx and written layer by layer. Unlike PyTorch's two exporters,
that works alike in old and new releases, and leaves none of the trainer's paths in the file.
"""

from __future__ import annotations

import operator
from pathlib import Path
from typing import Any

import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import save
from torch import fx, nn

from xelungseg.learning.checkpoint import tensors_of
from xelungseg.segmentation.model import Design, write_model
from xelungseg.segmentation.vnet import VNet

OPSET, IR_VERSION = 17, 8


def export_model(folder: Path, network: VNet, design: Design, record: dict[str, Any]) -> None:
    write_model(folder, design, save(tensors_of(network)), export_graph(network, design), record)


def export_graph(network: VNet, design: Design) -> bytes:
    state = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    image, *steps, output = fx.symbolic_trace(network).graph.nodes
    nodes, weights = [], []
    for step in steps:
        kind, parts, attributes = _translate(step, network)
        names = [f"{step.target}.{part}" for part in parts]
        weights += [numpy_helper.from_array(state[name], name) for name in names]
        inputs = [node.name for node in step.all_input_nodes]
        nodes.append(helper.make_node(kind, inputs + names, [step.name], **attributes))

    def port(node: fx.Node, channels: int) -> list[Any]:
        shape = (1, channels, *design.grid.shape)
        return [helper.make_tensor_value_info(node.name, TensorProto.FLOAT, shape)]

    architecture = design.architecture
    ports = port(image, architecture.inputs), port(output.all_input_nodes[0], architecture.outputs)
    graph = helper.make_graph(nodes, "vnet", *ports, weights)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()


def _translate(step: fx.Node, network: VNet) -> tuple[str, list[str], dict[str, Any]]:
    """A step's ONNX operator, the names of its weights, and its attributes."""
    if step.target is operator.add:
        return "Add", [], {}
    if step.target is torch.cat:
        return "Concat", [], {"axis": step.kwargs["dim"]}
    layer = network.get_submodule(str(step.target))
    if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
        kind = "ConvTranspose" if layer.transposed else "Conv"
        return kind, ["weight", "bias"], {"strides": layer.stride, "pads": 2 * layer.padding}
    if isinstance(layer, nn.BatchNorm3d):
        parts = ["weight", "bias", "running_mean", "running_var"]
        return "BatchNormalization", parts, {"epsilon": layer.eps}
    return {"ReLU": "Relu", "Identity": "Identity"}[type(layer).__name__], [], {}
