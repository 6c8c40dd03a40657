"""MATLAB files, as Duke's pipelines and XIPline save them, or with one 3D array of any name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io

from xelungseg.errors import XeLungSegError, choose
from xelungseg.imaging import geometry
from xelungseg.imaging.scan import Scan, check_size, unplaced

DUKE_GX, DUKE_VENT = "image_gas_highreso", "ventilation_raw"
SCANS = {DUKE_GX: "image_proton_reg", DUKE_VENT: "proton_reg", "Ventilation.Image": "Proton.Image"}
"""Each peer's name for its gas image, and for its 1H image."""
MASKS = ("labels", "mask_reg", "mask", "Ventilation.LungMask")
HEADING = b"MATLAB 5.0 MAT-file, XeLungSeg "
HEADING_BYTES = 116


@dataclass(frozen=True)
class _Variable:
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]


def read(path: Path, series: str | None, is_mask: bool) -> Scan:
    variables = dict(_variables(path))
    images = {
        name: " x ".join(map(str, variable.shape))
        for name, variable in variables.items()
        if sum(size > 1 for size in variable.shape) >= 3
    }
    if not images:
        raise XeLungSegError(f"{path} holds no 3D array. Save the scan in it as one.")
    known = next((name for name in (MASKS if is_mask else SCANS) if name in images), None)
    name = choose(str(path), "3D arrays", images, series or known)
    check_size(path, variables[name].shape)
    with path.open("rb") as stream:
        stamp = stream.read(HEADING_BYTES).removeprefix(HEADING).strip().decode("latin-1")
    scan = Scan(variables[name].load(), unplaced(), knows_spacing=False, knows_axes=False)
    scan = replace(_placed(scan, variables), stamp=stamp, fields={"variable": name})
    if (proton := SCANS.get(name, "")) in images and variables[proton].shape == variables[
        name
    ].shape:
        scan = replace(
            scan, read_proton=lambda: replace(scan, voxels=abs(variables[proton].load()))
        )
    return scan


def write(array: np.ndarray, name: str, path: Path, stamp: str) -> None:
    """The stamp goes in the file's heading, which MATLAB rewrites whenever it saves."""
    with path.open("wb") as stream:
        io.savemat(stream, {name: array}, do_compression=True)
        stream.seek(0)
        stream.write((HEADING + stamp.encode()).ljust(HEADING_BYTES))


def _placed(scan: Scan, variables: dict[str, _Variable]) -> Scan:
    """With as much geometry as the pipeline recorded beside the image."""

    def number(name: str) -> float:
        return float(np.ravel(variables[name].load())[0]) if name in variables else 0

    size = len(scan.voxels)
    if DUKE_GX in variables and (centimetres := number("dict_dis.fov")):
        step = 10 * centimetres / size / geometry.DUKE_SCALE
        return replace(scan, affine=np.diag([step, step, step, 1]), origin="matlab")
    if DUKE_VENT in variables and number("FOVdim") and number("xenonslicethickness"):
        spacing = [number("FOVdim") / size] * 2 + [number("xenonslicethickness")]
        return replace(
            scan, affine=unplaced(spacing), stated=np.eye(4), knows_spacing=True, origin="duke-vent"
        )
    return replace(scan, origin="matlab")


def _variables(path: Path) -> Iterator[tuple[str, _Variable]]:
    """The numeric arrays, with the fields of structures under dotted names."""
    with path.open("rb") as stream:
        is_hdf5 = io.matlab.matfile_version(stream)[0] == 2
    if is_hdf5:
        yield from _variables_7_3(path)
        return

    def load(name: str) -> Any:
        with path.open("rb") as stream:
            return io.loadmat(stream, variable_names=[name])[name]

    with path.open("rb") as stream:
        listed = io.whosmat(stream)
    for name, shape, kind in listed:
        if kind == "struct" and shape == (1, 1):
            yield from _fields(name, load(name))
        elif kind not in ("char", "cell", "struct", "object", "sparse", "function", "unknown"):
            yield name, _Variable(shape, partial(load, name))


def _fields(name: str, value: Any) -> Iterator[tuple[str, _Variable]]:
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for part in value.dtype.names:
            yield from _fields(f"{name}.{part}", value.item(0)[value.dtype.names.index(part)])
    elif isinstance(value, np.ndarray) and value.dtype.kind in "buifc" and value.size:
        yield name, _Variable(value.shape, lambda: value)


def _variables_7_3(path: Path) -> Iterator[tuple[str, _Variable]]:
    """HDF5 holds MATLAB's arrays with their axes reversed, and complex numbers as pairs."""
    import h5py

    def load(key: str) -> np.ndarray:
        with h5py.File(path) as file:
            array = file[key][()].T
        return array["real"] + 1j * array["imag"] if array.dtype.names else array

    with h5py.File(path) as file:
        keys: list[str] = []
        file.visit(keys.append)
        for key in keys:
            item = file[key]
            if isinstance(item, h5py.Dataset) and item.dtype.kind != "O" and key[0] != "#":
                yield key.replace("/", "."), _Variable(item.shape[::-1], partial(load, key))
