"""From a DICOM folder or file to its gas scan. File names and their order are never relied on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from xelungseg.errors import XeLungSegError, choose
from xelungseg.imaging.dicom_frames import Frame, frames_in, voxels_of
from xelungseg.imaging.scan import Scan, unplaced
from xelungseg.imaging.volume import LPS_TO_RAS

Stack = list[Frame]
UNEVEN = 0.1
"""How far, as a share of the usual step, a slice may lie from where it should."""


def read(path: Path, series: str | None) -> Scan:
    """A file with one frame stands for its series, in its own folder."""
    named = [] if path.is_dir() else frames_in([path])
    if len(named) > 1:
        frames = named
    else:
        paths = path.rglob("*") if path.is_dir() else path.parent.iterdir()
        frames = frames_in(sorted(p for p in paths if p.is_file()))
    stacks = _stacks(frames)
    if path.is_dir():
        wanted = _likely_gas(stacks)
    else:
        uids = {frame.uids for frame in named}
        wanted = {key: s for key, s in stacks.items() if any(f.uids in uids for f in s)}
    if not wanted:
        raise XeLungSegError(
            f"{path} holds no DICOM series of two or more slices. "
            "Name a DICOM folder, or a NIfTI, NRRD, MetaImage, Analyze or MATLAB file."
        )
    offered = stacks if series else wanted
    choices = {key: _describe(stack) for key, stack in offered.items()}
    stack = offered[choose(str(path), "scans that could be the gas scan", choices, series)]
    if stack[0].nucleus == "CT":
        raise XeLungSegError(f"{path} is a CT scan. Give a 129Xe ventilation scan.")
    scan = _assemble(path, stack)
    if stack[0].nucleus == "gas" and (proton := _partner(stack, stacks.values())):
        return replace(scan, read_proton=lambda: _assemble(path, proton))
    return scan


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[Stack]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _stacks(frames: list[Frame]) -> dict[str, Stack]:
    """Stacks with one frame at each position, under the series number and, if needed, a count."""
    members = Counter(frame.uids[0] for frame in frames)

    def series(frame: Frame) -> Hashable:
        # Some de-identifiers give every slice new UIDs. Its other tags still name its series.
        uid = frame.uids[0] if members[frame.uids[0]] > 1 else None
        plane = tuple(np.round(frame.directions, 2))
        return uid, frame.patient, frame.number, frame.description, frame.nucleus, frame.size, plane

    found: list[Stack] = []
    for group in _grouped(sorted(frames, key=lambda f: (f.instance, f.uids, f.position)), series):
        group = [frame for frame in group if frame.is_magnitude] or group
        found += [stack for stack in _repeats(group) if len(stack) > 1]
    found.sort(key=lambda stack: (stack[0].number.zfill(12), stack[0].instance))
    stacks = {}
    for stack in found:
        alike = [other for other in found if other[0].number == stack[0].number]
        suffix = f".{alike.index(stack) + 1}" if len(alike) > 1 else ""
        stacks[(stack[0].number or "0") + suffix] = stack
    return stacks


def _repeats(frames: Stack) -> list[Stack]:
    """Split a series that passes the same position twice: by its tags, or else by order."""

    def places(stack: Stack) -> list[Stack]:
        return _grouped(stack, lambda f: tuple(np.round(f.position, 2)) or f.instance)

    if len(places(frames)) == len(frames):
        return [frames]
    for tag in range(len(frames[0].repeat)):
        groups = _grouped(frames, lambda frame, tag=tag: frame.repeat[tag])  # type: ignore[misc]
        if all(1 < len(group) == len(places(group)) for group in groups):
            return groups
    turn = {frame: n for place in places(frames) for n, frame in enumerate(place)}
    return _grouped(frames, turn.get)


def _likely_gas(stacks: dict[str, Stack]) -> dict[str, Stack]:
    """Some scanners label gas as 1H, so with no better series, the images must decide."""
    for nucleus in ("gas", "", "1H", "CT"):
        if found := {key: s for key, s in stacks.items() if s[0].nucleus == nucleus}:
            return found
    return {}


def _partner(gas: Stack, stacks: Iterable[Stack]) -> Stack | None:
    """The patient's only 1H stack, or the only one in the gas scan's plane."""
    protons = [s for s in stacks if s[0].nucleus == "1H" and s[0].patient == gas[0].patient]
    if len(protons) > 1:
        plane = tuple(np.round(gas[0].directions, 1))
        protons = [s for s in protons if tuple(np.round(s[0].directions, 1)) == plane]
    return protons[0] if len(protons) == 1 else None


def _describe(stack: Stack) -> str:
    first, last = stack[0], stack[-1]
    numbers = [f.instance[0] if first.path != last.path else f.index + 1 for f in (first, last)]
    size = f"{first.size[0]} x {first.size[1]} x {len(stack)}"
    return ", ".join(filter(None, [first.description, size, "images {} to {}".format(*numbers)]))


def _assemble(path: Path, stack: Stack) -> Scan:
    """The stack comes in the order of its instance numbers."""
    first, ordered = stack[0], stack
    has_pixel = len(first.pixel_mm) == 2
    knows_axes = has_pixel and all(frame.position and frame.directions for frame in stack)
    knows_spacing = knows_axes or (has_pixel and first.step_mm > 0)
    if knows_axes:
        across, down = np.reshape(first.directions, (2, 3))
        ordered = sorted(stack, key=lambda frame: np.cross(across, down) @ frame.position)
        if ordered[0].instance > ordered[-1].instance:
            ordered.reverse()
        lps = np.eye(4)
        lps[:3, :2] = np.transpose([across, down]) * first.pixel_mm
        lps[:3, 2], lps[:3, 3] = _step(path, ordered), ordered[0].position
        affine = LPS_TO_RAS @ lps
    else:
        _check_numbering(path, stack)
        affine = unplaced([*first.pixel_mm, first.step_mm] if knows_spacing else (1, 1, 1))
    return Scan(
        voxels_of(ordered),
        affine,
        knows_spacing=knows_spacing,
        knows_axes=knows_axes,
        origin="dicom",
        instances=tuple(map(ordered.index, stack)),
    )


def _check_numbering(path: Path, stack: Stack) -> None:
    numbers = sorted({frame.instance[0] for frame in stack})
    for before, after in zip(numbers, numbers[1:], strict=False):
        if after > before + 1:
            raise XeLungSegError(
                f"{path} lacks the slices between images {before} and {after}. "
                "Export the whole series again."
            )


def _step(path: Path, ordered: Stack) -> np.ndarray:
    """From one slice to the next. The positions decide it, not the slices' thickness."""
    positions = np.array([frame.position for frame in ordered])
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    worst = int(np.abs(gaps - usual).argmax())
    if abs(gaps[worst] - usual) > UNEVEN * usual:
        fault = "lacks a slice" if gaps[worst] > 1.5 * usual else "has uneven slices"
        raise XeLungSegError(
            f"{path} {fault}: its slices {worst + 1} and {worst + 2} "
            f"({ordered[worst].path.name}, {ordered[worst + 1].path.name}) lie "
            f"{gaps[worst]:.3g} mm apart, and the others {usual:.3g} mm. "
            "Export the whole series again."
        )
    return (positions[-1] - positions[0]) / (len(positions) - 1)
