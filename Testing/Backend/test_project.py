"""Rules for the package as a whole: its layers, what it loads, and what it ships."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from dicom_files import save, single_frames

from xelungseg.imaging import files
from xelungseg.segmentation.model import BUNDLED

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "XeLungSeg" / "xelungseg"
LAYERS = {
    "errors": 0,
    "__version__": 0,
    "imaging": 1,
    "segmentation": 2,
    "simulation": 2,
    "ventilation": 2,
}
LAYERS |= {"study": 3, "measurement": 3, "learning": 4, "cli": 5}

WATCHED_COMMAND = """
import json, os, sys

seen = {"sockets": []}

def watch(event, arguments):
    if event.startswith("socket."):
        seen["sockets"].append(event)
    if event == "import" and arguments[0] in ("torch", "onnx", "safetensors"):
        raise ModuleNotFoundError(name=arguments[0])
    if event == "import" and arguments[0].startswith("onnxruntime"):
        seen.setdefault("telemetry_off", os.environ.get("ORT_DISABLE_TELEMETRY"))

sys.addaudithook(watch)
import xelungseg.cli.main
status = xelungseg.cli.main.main(sys.argv[1:])
seen["loaded"] = sorted(sys.modules.keys() & {"scipy.ndimage", "pydicom", "SimpleITK"})
print(json.dumps(seen | {"status": status, "package": xelungseg.__file__}))
"""


def imports():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    name = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                    yield path.relative_to(PACKAGE), name.split(".")


def test_imports_point_one_way():
    for path, (top, *rest) in imports():
        assert top not in ("slicer", "qt", "ctk", "vtk", "pickle"), path
        own = path.parts[0].removesuffix(".py")
        if top == "xelungseg" and own in LAYERS and rest[0] != own:
            assert LAYERS[rest[0]] < LAYERS[own], f"{path} imports {rest[0]}"


def test_the_command_gives_the_changelogs_latest_version():
    printed = subprocess.check_output([sys.executable, "-m", "xelungseg", "--version"], text=True)
    assert (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").split("## ")[1].startswith(printed)


def test_the_manuals_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(
            r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, anchor)


def test_one_module_imports_onnx_runtime():
    assert {path.name for path, name in imports() if name[0] == "onnxruntime"} == {
        "onnx_runtime.py"
    }


def test_the_bundled_model_is_under_25_mb():
    assert 1e6 < sum(path.stat().st_size for path in BUNDLED.iterdir()) <= 25e6


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs a command from an unpacked wheel, as if only the base install were there."""
    folder = tmp_path_factory.mktemp("wheel")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=ignored)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, source]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    environment = os.environ | {"PYTHONPATH": str(folder / "site"), "ORT_DISABLE_TELEMETRY": "0"}

    def installed(*arguments):
        command = [sys.executable, "-c", WATCHED_COMMAND, *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        seen = json.loads(done.stdout.splitlines()[-1])
        assert seen["package"].startswith(str(folder))
        return seen | {"error": done.stderr}

    return installed


def test_the_wheel_segments_without_torch_network_or_telemetry(installed):
    assert installed("sample", "-o", "demo")["status"] == 0
    seen = installed("segment", "demo/xenon.nii.gz", "-o", "demo/mask.nrrd")
    assert (seen["status"], seen["sockets"], seen["telemetry_off"]) == (0, [], "1")


def test_a_command_loads_only_the_slow_libraries_that_its_files_need(installed, slices, tmp_path):
    files.write(slices, tmp_path / "scan.nii.gz")
    save(single_frames(slices), tmp_path / "dicom")
    for scan, needed in (("scan.nii.gz", []), ("dicom", ["pydicom"])):
        seen = installed("segment", tmp_path / scan, "-o", tmp_path / "mask.nii.gz")
        assert (seen["status"], seen["loaded"]) == (0, needed)


def test_training_without_torch_names_the_remedy(installed):
    seen = installed("train", "shapes", "-o", "model")
    assert seen["status"] == 1
    assert seen["error"].count("\n") == 1 and '".[train]"' in seen["error"]
