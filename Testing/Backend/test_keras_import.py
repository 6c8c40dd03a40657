"""A file in Keras's layout, and the function that Keras would compute from it, worked out here."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy import ndimage

from xelungseg.imaging import geometry
from xelungseg.imaging.volume import Volume
from xelungseg.learning.keras_import import import_keras
from xelungseg.segmentation.grid import Grid, prepare
from xelungseg.segmentation.model import PUBLISHED_DESIGN, Model
from xelungseg.segmentation.onnx_runtime import OnnxRuntime

TWO_LEVELS = {"widths": (2, 4), "down_convolutions": (1, 1), "up_convolutions": (1,)}
DESIGN = replace(
    PUBLISHED_DESIGN,
    architecture=replace(PUBLISHED_DESIGN.architecture, **TWO_LEVELS),
    grid=Grid((8, 8, 8), 50, False),
)


class Keras:
    """Channels last. Each layer draws its weights as it is called."""

    def __init__(self):
        self.rng, self.layers = np.random.default_rng(0), []

    def unit(self, x, kind, width, rectified=True):
        size, inputs = {"same": 5, "down": 2, "up": 2, "point": 1}[kind], x.shape[-1]
        channels = (width, inputs) if kind == "up" else (inputs, width)
        kernel = self.rng.normal(0, (size**3 * inputs) ** -0.5, (size, size, size, *channels))
        if kind == "down":
            x = np.einsum("aibjckn,ijknm->abcm", x.reshape(4, 2, 4, 2, 4, 2, -1), kernel)
        elif kind == "up":
            x = np.einsum("abcn,ijkmn->aibjckm", x, kernel).reshape(8, 8, 8, -1)
        else:
            pairs = [[(x[..., n], kernel[..., n, m]) for n in range(inputs)] for m in range(width)]
            maps = [sum(ndimage.correlate(*p, mode="constant") for p in own) for own in pairs]
            x = np.stack(maps, axis=-1)
        bias, beta, mean = self.rng.normal(0, 0.1, (3, width))
        gamma, variance = self.rng.uniform(0.1, 0.2, width), self.rng.uniform(0.002, 0.02, width)
        self.layers += [[kernel, bias], [gamma, beta, mean, variance], []]
        x = gamma * (x + bias - mean) / np.sqrt(variance + 0.001) + beta
        return np.maximum(x, 0) if rectified else x

    def __call__(self, image):
        x = ((image - image.mean()) / image.std())[..., None]
        skip = self.unit(x, "same", 2) + x
        x = self.unit(skip, "down", 4)
        x = np.concatenate([self.unit(self.unit(x, "same", 4) + x, "up", 2), skip], axis=-1)
        x = self.unit(self.unit(x, "same", 4) + x, "point", 1)
        return self.unit(x, "point", 1, rectified=False)[..., 0]

    def save(self, path, within="/"):
        with h5py.File(path, "w") as stored:
            root, names = stored.require_group(within), [f"z{99 - n}" for n in range(99)]
            root.attrs["layer_names"] = [name.encode() for name in names[: len(self.layers)]]
            for name, weights in zip(names, self.layers, strict=False):
                group, keys = root.create_group(name), [f"{name}/{9 - n}:0" for n in range(4)]
                group.attrs["weight_names"] = [key.encode() for key in keys[: len(weights)]]
                for key, values in zip(keys, weights, strict=False):
                    group[key] = values.astype(np.float32)
        return path


@pytest.mark.parametrize("within", ["/", "model_weights"])
def test_the_import_computes_what_keras_does_on_dukes_array(tmp_path, within):
    keras, image = Keras(), np.random.default_rng(1).random((8, 8, 8))
    expected = keras(image)
    assert expected.std() > 0.1
    import_keras(keras.save(tmp_path / "weights.h5", within), tmp_path / "model", DESIGN)
    model = Model.load(tmp_path / "model")
    scan = Volume(image, geometry.affine_of(image.shape, (50, 50, 50), "ILP"))
    ordered = scan.in_ras_order()
    [logits] = OnnxRuntime(model)(
        prepare(ordered, model.design.grid, model.design.normalisation)[0]
    )
    found = ordered.with_voxels(logits).in_order_of(scan.affine).voxels
    assert found == pytest.approx(expected, abs=1e-3)


def test_other_files_are_refused(refused, tmp_path):
    keras, path = Keras(), tmp_path / "weights.h5"
    keras(np.random.default_rng(1).random((8, 8, 8)))
    command = ("import-keras", path, "-o", tmp_path / "model")
    assert "cannot be read" in refused(*command)
    path.write_text("<html>Sign in to download</html>")
    assert "cannot be read" in refused(*command)
    h5py.File(path, "w").close()
    assert "cannot be read" in refused(*command)
    keras.save(path)
    assert "14 layers with weights, and the V-Net 62" in refused(*command)
    keras.layers = [layer for layer in keras.layers * 5 if layer][:62]
    keras.save(path)
    assert "Layer 1 of" in refused(*command)
    assert "not an empty folder" in refused("import-keras", path, "-o", tmp_path)
