"""The abstract's comparison: the same small network, trained with one more part each time."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import atomic, files, noise
from xelungseg.imaging.volume import Volume, dice
from xelungseg.learning import degradation
from xelungseg.learning.cases import Case, find_cases
from xelungseg.learning.recipe import EVERY_STAGE, PRESETS
from xelungseg.learning.sources import Visit, visit
from xelungseg.learning.trainer import Report
from xelungseg.learning.training import train
from xelungseg.segmentation.model import CARD, CHECKPOINT, Model
from xelungseg.segmentation.onnx_runtime import OnnxRuntime
from xelungseg.segmentation.predict import predict
from xelungseg.simulation import shapes
from xelungseg.simulation.simulator import make_subject
from xelungseg.ventilation.measures import vdp_percent

_BASE = replace(PRESETS["cross-entropy"], size="small", batch=2, learning_rate=3e-3)
_DICE_FOCAL = replace(_BASE, stages=("dice-focal",) * 2)
_PERCEPTUAL = replace(_BASE, stages=EVERY_STAGE)
_TEMPLATE = replace(_PERCEPTUAL, template_share=PRESETS["paper"].template_share)
_REGISTRATION = replace(_TEMPLATE, registration=True)
ARMS = {
    "cross-entropy": replace(_BASE, stages=("cross-entropy",) * 2),
    "dice-focal": _DICE_FOCAL,
    "plus-perceptual": _PERCEPTUAL,
    "plus-template": _TEMPLATE,
    "plus-registration": _REGISTRATION,
    "predictor-on-1h": replace(_REGISTRATION, predictor_input="proton"),
    "dice-focal-reseeded": _DICE_FOCAL,
}
"""Every segmenter gets two stages. The last arm shows how far chance alone moves a score."""
RESEEDED, ITS_TWIN = "dice-focal-reseeded", "dice-focal"
FINEST_MM, TEST_SCANS_A_SHAPE = 4.5, 3


def compare(
    shapes_folder: Path,
    real: Path | None,
    folder: Path,
    settings: dict[str, int],
    device: str,
    report: Callable[[str], Report],
) -> list[dict[str, Any]]:
    """A row for each arm and test scan. `settings` has steps, subjects and seed.

    What is in the folder already is kept, so a repeated call goes on where one stopped.
    """
    held_back = shapes.held_back_in(shapes_folder)
    training = [path for path in shapes.find_shapes(shapes_folder) if path not in held_back]
    if not training:
        raise XeLungSegError(f"Every shape in {shapes_folder} is held back. Add more shapes.")
    tests = {"real": find_cases(real)} if real else {}
    for case in tests.get("real", []):
        case.read()
    _claim(folder, settings)
    rng = np.random.default_rng([settings["seed"], 7])
    _write(folder / "training", _site(training, settings["subjects"], rng.spawn(1)[0]))
    _write(folder / "test", _test_scans(held_back, rng))
    for name in ARMS:
        if not (folder / name / CARD).exists():
            train(
                folder / "training",
                folder / name,
                presets=ARMS,
                preset=name,
                steps=settings["steps"],
                seed=settings["seed"] + (name == RESEEDED),
                resume=(folder / name / CHECKPOINT).exists(),
                device=device,
                report=report(name),
            )
    return _score(folder, {"simulated": find_cases(folder / "test")} | tests)


def _claim(folder: Path, settings: dict[str, int]) -> None:
    path, text = folder / "settings.json", json.dumps({"format_version": 1, **settings}).encode()
    if not path.is_file():
        with atomic.new_folder(folder), atomic.staged(path) as temporary:
            temporary.write_bytes(text)
    elif path.read_bytes() != text:
        raise XeLungSegError(f"{folder} holds a comparison with other settings. Name a new folder.")


def _site(paths: list[Path], count: int, rng: np.random.Generator) -> Iterator[tuple[str, Visit]]:
    """Like the abstract's data: mostly mild disease, and masks from the 1H scan's breath-hold."""
    for number, path in enumerate(np.resize(rng.permutation(np.array(paths)), count)):
        subject = make_subject(shapes.read_shape(path), rng, severity=rng.random() ** 4)
        made = degradation.coarsened(visit(subject, rng, proton=True), [FINEST_MM] * 3)
        turn = Rotation.from_rotvec(rng.normal(0, 1.5, 3), degrees=True).as_matrix()
        inflation = np.diag([1, 1, rng.normal(1, 0.03)])
        centre, shift = degradation.centre_of(made.mask), rng.normal(0, 4, 3)
        gas = degradation.moved(made.scan, turn @ inflation, centre, shift)
        yield f"sub-{number:04}", made._replace(scan=gas)


def _test_scans(paths: list[Path], rng: np.random.Generator) -> Iterator[tuple[str, Visit]]:
    for number, path in enumerate(paths):
        shape = shapes.read_shape(path)
        for repeat in range(TEST_SCANS_A_SHAPE):
            yield f"sub-{number:04}_{repeat}", visit(make_subject(shape, rng), rng)


def _write(folder: Path, visits: Iterator[tuple[str, Visit]]) -> None:
    if folder.exists():
        return
    partial_folder = folder.with_name(f".{folder.name}")
    for name, each in visits:
        for part, volume in zip(("images", "masks", "protons"), each[:3], strict=True):
            if isinstance(volume, Volume):
                files.write(volume, partial_folder / part / f"{name}.nii.gz")
    partial_folder.rename(folder)


def _score(folder: Path, tests: dict[str, list[Case]]) -> list[dict[str, Any]]:
    models = {name: Model.load(folder / name) for name in ARMS}
    arms = {n: partial(predict, design=m.design, runtime=OnnxRuntime(m)) for n, m in models.items()}
    rows = []
    for data, cases in tests.items():
        for case in cases:
            scan, mask = case.read()
            about = {"data": data, "scan": case.name, "subject": case.subject}
            levels = {
                "vdp_percent": vdp_percent(scan, mask.voxels),
                "snr": noise.snr(scan.voxels, mask.voxels > 0),
            }
            for name, arm in arms.items():
                overlap = dice(arm(scan).sides.voxels, mask.voxels)
                rows.append({"arm": name, **about, **levels, "dice": overlap})
    return rows
