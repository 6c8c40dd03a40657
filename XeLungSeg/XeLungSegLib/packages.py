"""The Python packages that Slicer lacks. Nothing is installed without the user's consent."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import slicer
from slicer.i18n import tr as _

import xelungseg
from xelungseg.errors import XeLungSegError
from XeLungSegLib import dialogs
from XeLungSegLib.worker import MODULE_FOLDER

BASE = {"h5py": "h5py>=3.10", "nibabel": "nibabel>=5.2", "onnxruntime": "onnxruntime>=1.17"}
GPU = {"safetensors": "safetensors>=0.4"}
TRAINING = GPU | {"onnx": "onnx>=1.15", "filelock": "filelock>=3.10"}
REPORT = {"matplotlib": "matplotlib>=3.8"}
TORCH = ">=2.2"


def missing(wanted: dict[str, str]) -> list[str]:
    importlib.invalidate_caches()
    return [need for module, need in wanted.items() if not importlib.util.find_spec(module)]


def check_own_copy() -> None:
    if not Path(xelungseg.__file__).parents[1].samefile(MODULE_FOLDER):
        raise XeLungSegError(
            "Another copy of xelungseg is installed in Slicer's Python and hides this one. In the "
            "Python console, run slicer.util.pip_uninstall('xelungseg'), then restart Slicer."
        )


def ensure(gpu: bool, report: bool, training: bool) -> bool:
    """Install what is missing, after one question. Return whether anything was installed."""
    check_own_copy()
    extras = (GPU if gpu else {}) | (REPORT if report else {}) | (TRAINING if training else {})
    needs = missing(BASE | extras)
    torch = (gpu or training) and not importlib.util.find_spec("torch")
    if not needs and not torch:
        return False
    if torch and not hasattr(slicer.modules, "pytorchutils"):
        step, or_else = ("Retraining", "") if training else ("A GPU", ", or choose the CPU")
        raise XeLungSegError(
            f"{step} needs Slicer's PyTorch extension. Install it in the Extensions Manager and "
            f"restart Slicer{or_else}."
        )
    names = [need.split(">")[0] for need in needs] + ["PyTorch"] * torch
    question = _(
        "XeLungSeg needs {names}, a download of {size}. Install now?\n\n"
        "This is asked once. No scan leaves this computer."
    ).format(names=", ".join(names), size=_("several GB") if torch else _("under 50 MB"))
    if not (slicer.app.testingEnabled() or dialogs.confirm(question, _("Install"), _("Not now"))):
        raise XeLungSegError(f"Nothing was installed. This step needs {', '.join(names)}.")
    try:
        with _progress():
            if needs:
                _install(needs)
            if torch:
                import PyTorchUtils

                PyTorchUtils.PyTorchUtilsLogic().installTorch(torchVersionRequirement=TORCH)
    except subprocess.CalledProcessError as error:
        raise XeLungSegError(
            f"{', '.join(names)} could not be installed. Check the network or proxy, and that you "
            "may write in Slicer's folder. The Python console has pip's report."
        ) from error
    return True


@contextmanager
def _progress() -> Iterator[None]:
    """From 5.12 on, Slicer shows pip's progress itself."""
    if importlib.util.find_spec("slicer.packaging"):
        yield
        return
    dialog = slicer.util.createProgressDialog(labelText=_("Installing…"), maximum=0)
    dialog.setCancelButton(None)
    try:
        yield
    finally:
        dialog.close()


def _install(needs: list[str]) -> None:
    """Every package that Slicer has is held at its version, so pip cannot replace one."""
    names = {each.name for each in importlib.metadata.distributions() if each.name}
    pins = [f"{name}==={importlib.metadata.version(name)}" for name in sorted(names)]
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("\n".join(pins), encoding="utf-8")
        slicer.util.pip_install([*needs, "--only-binary=:all:", "--constraint", str(constraints)])
