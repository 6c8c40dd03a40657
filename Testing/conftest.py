import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from xelungseg import Segmenter
from xelungseg.cli.main import main
from xelungseg.imaging import files
from xelungseg.imaging.volume import Volume
from xelungseg.simulation import mean_shape
from xelungseg.simulation.sample import make_sample
from xelungseg.simulation.shapes import read_shape

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("XELUNGSEG_DATA"):
        pytest.skip("XELUNGSEG_DATA does not name the folder of real scans and lung shapes")
    return Path(os.environ["XELUNGSEG_DATA"])


@pytest.fixture(scope="session")
def sample():
    return make_sample()


@pytest.fixture(scope="session")
def sample_file(sample, tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "xenon.nii.gz"
    files.write(sample.xenon, path)
    return path


@pytest.fixture(scope="session")
def segmenter():
    return Segmenter(device="cpu")


@pytest.fixture(scope="session")
def sample_result(segmenter, sample):
    return segmenter(sample.xenon)


@pytest.fixture(scope="session")
def slices(sample):
    """The sample as 128 x 128 x 16 coronal slices of 12.5 mm, front first, as scanners give."""
    part = sample.xenon.crop([slice(0, 128), slice(32, 96), slice(0, 128)])
    stack = Volume(part.voxels[:, ::4], part.affine @ np.diag([1, 4, 1, 1]))
    return stack.reorder((0, 2, 1), (True, True, True))


@pytest.fixture(scope="session")
def slices_result(segmenter, slices):
    return segmenter(slices)


@pytest.fixture(scope="session")
def shape():
    return read_shape(mean_shape.STORED)


@pytest.fixture(scope="session")
def shapes_folder(shape, tmp_path_factory):
    """Two shapes to train on and one that is held back."""
    folder = tmp_path_factory.mktemp("shapes")
    for name in ("a", "b", "held4"):
        files.write(shape, folder / f"{name}.nii.gz")
    return folder


@pytest.fixture
def save_every_step(monkeypatch):
    monkeypatch.setattr("xelungseg.learning.trainer.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("xelungseg.learning.trainer.CHECKPOINT_SHARE", float("inf"))


@pytest.fixture
def run(capfd):
    """Run a command that must succeed, and return what it printed."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        printed = capfd.readouterr()
        assert status == 0, printed.err
        return printed.out

    return run


@pytest.fixture
def refused(capfd, tmp_path):
    """Run a command that must fail with one line and change no file. Return that line."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(*arguments):
        before = contents()
        capfd.readouterr()
        assert main(list(map(str, arguments))) == 1
        printed = capfd.readouterr()
        assert printed.out == ""
        assert printed.err.count("\n") == 1, printed.err
        assert contents() == before
        return printed.err

    return refused
