import pytest
import torch

from xelungseg import Segmenter
from xelungseg.imaging.volume import dice
from xelungseg.learning.graph import export_graph
from xelungseg.segmentation.architecture import PUBLISHED, Architecture
from xelungseg.segmentation.grid import Grid
from xelungseg.segmentation.model import GRAPH, Design, Model, write_model
from xelungseg.segmentation.onnx_runtime import OnnxRuntime
from xelungseg.segmentation.predict import predict
from xelungseg.segmentation.torch_runtime import TorchRuntime, load_network
from xelungseg.segmentation.vnet import VNet

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_pytorch_agrees_with_onnx_runtime(device, sample, sample_result):
    model = Model.load()
    sides = predict(
        sample.xenon, model.design, TorchRuntime(load_network(model), device)
    ).sides.voxels
    for side in (1, 2):
        assert dice(sides == side, sample_result.sides.voxels == side) > 0.999


@needs_gpu
def test_the_segmenter_uses_the_gpu(sample):
    result = Segmenter(device="cuda")(sample.xenon)
    assert (result.device, result.findings) == ("cuda", [])


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA GPU")
def test_an_absent_gpu_falls_back_and_says_why(sample, sample_result):
    result = Segmenter(device="cuda")(sample.xenon)
    assert (result.device, result.volume_l) == ("cpu", sample_result.volume_l)
    finding = result.findings[-1]
    assert finding.code == "gpu-fallback"
    assert "CUDA" in finding.message or "NVIDIA" in finding.message


def test_a_gpu_that_fails_mid_run_falls_back(monkeypatch, sample, sample_result):
    def out_of_memory(self, image):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2 GiB")

    monkeypatch.setattr(VNet, "to", lambda self, device: self)
    monkeypatch.setattr(TorchRuntime, "__call__", out_of_memory)
    result = Segmenter(device="cuda")(sample.xenon)
    assert (result.device, result.volume_l) == ("cpu", sample_result.volume_l)
    assert "(CUDA out of memory)" in result.findings[-1].message


def test_the_bundled_graph_is_the_export_of_the_bundled_weights():
    import onnx

    model = Model.load()
    exported = onnx.load_from_string(export_graph(load_network(model), model.design))
    assert exported.graph.initializer == onnx.load(model.folder / GRAPH).graph.initializer


@pytest.mark.parametrize("stride", [1, 2])
def test_any_architecture_exports_to_the_same_function(stride, tmp_path):
    design = Design(Architecture((4, 8), (1, 2), (2,), 5, stride), Grid((8, 12, 16)))
    torch.manual_seed(0)
    network, image = VNet(design.architecture), torch.rand(design.grid.shape)
    network(5 * image[None, None])  # Moves the normalisation's statistics off 0 and 1.
    write_model(tmp_path, design, b"", export_graph(network, design), {})
    model = Model.load(tmp_path)
    assert model.design == design
    expected = TorchRuntime(network, "cpu")(image.numpy())
    assert OnnxRuntime(model)(image.numpy()) == pytest.approx(expected, abs=1e-5)


def test_the_published_architecture_has_the_published_size():
    with torch.device("meta"):
        state = VNet(PUBLISHED).state_dict()
    stored = sum(value.numel() for name, value in state.items() if "num_batches" not in name)
    assert stored == 65_185_659
