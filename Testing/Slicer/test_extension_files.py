"""What Slicer's build and catalog need of the files."""

import ast
import json
import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULE = ROOT / "XeLungSeg"


def test_cmake_lists_every_file_of_the_module():
    listed = re.findall(r"^  (\S+\.\w+)$", (MODULE / "CMakeLists.txt").read_text(), re.MULTILINE)
    present = [path.relative_to(MODULE).as_posix() for path in MODULE.rglob("*") if path.is_file()]
    unneeded = re.compile(r"__pycache__|\.egg-info|CMakeLists|py\.typed")
    assert sorted(listed) == sorted(name for name in present if not unneeded.search(name))


def test_the_three_descriptions_agree():
    text = (ROOT / "CMakeLists.txt").read_text()
    cmake = {key.lower(): value for key, value in re.findall(r'EXTENSION_(\w+) "(.*)"', text)}
    lines = (ROOT / "XeLungSeg.s4ext").read_text().splitlines()
    s4ext = dict(line.split(" ", 1) for line in lines if not line.startswith("#"))
    catalog = json.loads((ROOT / "XeLungSeg.json").read_text())
    assert "project(XeLungSeg)" in text
    del cmake["license_file"]
    assert cmake.items() <= s4ext.items()
    pairs = {"scm_type": "scm", "scm_url": "scmurl", "scm_revision": "scmrevision"}
    for key in (*pairs, "category", "build_subdirectory"):
        assert catalog[key] == s4ext[pairs.get(key, key)]
    assert catalog["build_dependencies"] == s4ext["depends"].split()
    for picture in (cmake["iconurl"], *cmake["screenshoturls"].split()):
        assert (ROOT / "Resources" / picture.rpartition("/")[2]).is_file()


def test_slicer_can_discover_the_module():
    assert [path.name for path in MODULE.glob("*.py")] == ["XeLungSeg.py"]
    tree = ast.parse((MODULE / "XeLungSeg.py").read_bytes())
    [entry] = (node for node in tree.body if isinstance(node, ast.ClassDef))
    assert (entry.name, entry.bases[0].id) == ("XeLungSeg", "ScriptedLoadableModule")


def test_no_two_paths_differ_only_by_case():
    paths = [str(path).lower() for path in (*ROOT.iterdir(), *MODULE.rglob("*"))]
    assert len(paths) == len(set(paths))


def test_the_module_installs_what_the_package_asks_for():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = re.findall(r'"(\w+>=[\d.]+)"', (MODULE / "XeLungSegLib" / "packages.py").read_text())
    assert needs
    assert set(needs) <= {*project["dependencies"], *project["optional-dependencies"]["train"]}
