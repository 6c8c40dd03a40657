"""Masks in every form that people and programs save, to and from their scan's grid."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import files, profiles
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.segments import Labels
from xelungseg.imaging.volume import LEFT, RIGHT, Volume, bounding_box, has_true_sides

OTHER_ORGAN = re.compile(r"airway|trachea|bronch|vessel|heart", re.IGNORECASE)
LUNG = re.compile(r"lung|lobe|cavity|39607008", re.IGNORECASE)
SIDE_NAMES = {LEFT: r"left|\^7771000\^", RIGHT: r"right|\^24028007\^"}


def read_mask(source: files.Source, scan: Scan) -> Volume:
    """A mask in its scan's voxel order: 1 left and 2 right if it has sides, else 0 and 1."""
    stored = files.load(source, "The mask", is_mask=True)
    is_segmentation = "Segment0_ID" in stored.fields
    stored = files.checked(_merged_segments(stored) if is_segmentation else stored)
    if stored.fields.get("variable") == profiles.XIPLINE_VARIABLE:
        voxels = profiles.from_xipline(stored, scan)
    else:
        voxels = _on_grid(stored, scan, is_segmentation)
    mask = scan.with_voxels(_labels(stored.name, voxels))
    if not mask.voxels.any():
        raise XeLungSegError(
            f"{stored.name} is an empty mask. Draw the lungs in it, or leave it out."
        )
    if mask.voxels.max() == RIGHT and scan.knows_axes and has_true_sides(mask):
        return mask
    if mask.voxels.max() == RIGHT and scan.knows_axes:
        raise XeLungSegError(
            f"{stored.name} has labels 1 and 2, but they are not the left and the right lung. "
            "Use 1 for the left lung and 2 for the right, or one label for both."
        )
    return scan.with_voxels((mask.voxels > 0).view(np.uint8))


def write_mask(
    sides: Volume,
    path: Path,
    scan: Scan,
    labels: Labels = "binary",
    profile: str | None = None,
    overwrite: bool = False,
    reviewed: bool = False,
) -> None:
    """Write the two lungs for other programs, or under a profile for one pipeline."""
    if profile is None:
        files.write(sides, path, scan, overwrite, labels=labels, reviewed=reviewed)
    elif labels != "binary":
        raise XeLungSegError(f"Profile {profile} cannot hold sides. Use binary labels.")
    else:
        profiles.write(sides, path, scan, profile, overwrite, reviewed)


def with_sides(mask: Volume, sides: Volume) -> Volume:
    """Give each voxel of a mask without sides the side of the nearest lung in `sides`."""
    from scipy import ndimage

    if mask.voxels.max() == RIGHT:
        return mask
    box = bounding_box(mask.voxels + sides.voxels)
    known, voxels = sides.voxels[box], np.zeros_like(mask.voxels, np.uint8)
    nearest = ndimage.distance_transform_edt(
        known == 0, sides.spacing, return_distances=False, return_indices=True
    )
    voxels[box] = known[tuple(nearest)] * (mask.voxels[box] > 0)
    return mask.with_voxels(voxels)


def _labels(name: str, voxels: np.ndarray) -> np.ndarray:
    flat = voxels.ravel("K")
    values = np.unique(flat[flat != 0])
    if values.tolist() == [LEFT, RIGHT]:
        return voxels.astype(np.uint8)
    if len(values) <= 1:
        return (voxels != 0).astype(np.uint8)
    if voxels.dtype.kind == "f" and values[0] > -0.5 and values[-1] < 1.5:  # Shares of a voxel.
        return (voxels >= 0.5).astype(np.uint8)
    raise XeLungSegError(
        f"{name} holds {len(values)} different labels, so it is not a lung mask. "
        "Give the lungs one label, or 1 for the left and 2 for the right."
    )


def _on_grid(mask: Scan, scan: Scan, any_extent: bool) -> np.ndarray:
    """Match the grids as they truly are, or else as the two headers state them."""
    pairs = [(mask.as_stated(mask.voxels), scan.as_stated(scan.voxels))]
    if scan.is_placed:
        pairs.insert(0, (mask, scan))
    if mask.origin == "duke-gx" and scan.is_placed:  # Its header has no origin to compare.
        affine = mask.in_order_of(scan.affine).affine.copy()
        affine[:3, 3] = scan.affine[:3, 3]
        pairs.append((Volume(mask.in_order_of(scan.affine).voxels, affine), scan))
    for own, target in pairs:
        turned = own.in_order_of(target.affine)
        if any_extent:
            turned = _with_extent_of(turned, target)
        if turned.shares_grid_with(target):
            return turned.voxels
    in_matlab = "variable" in mask.fields and "variable" in scan.fields
    if in_matlab and mask.voxels.shape == scan.voxels.shape:
        return mask.voxels
    raise XeLungSegError(
        f"{mask.name} is not on the grid of {scan.name}. Export the mask on its scan's grid."
    )


def _with_extent_of(volume: Volume, target: Volume) -> Volume:
    """Slicer may crop a segmentation to its segments, or grow it around paint outside the scan."""
    corner = np.rint(np.linalg.solve(volume.affine, target.affine[:, 3])[:3]).astype(int)
    shape = np.array(target.voxels.shape)
    start, stop = (np.clip(end, 0, volume.voxels.shape) for end in (corner, corner + shape))
    voxels, affine = np.zeros(shape, volume.voxels.dtype), volume.affine.copy()
    if (stop > start).all():
        inside = tuple(map(slice, start - corner, stop - corner))
        voxels[inside] = volume.voxels[tuple(map(slice, start, stop))]
    affine[:, 3] = volume.affine @ [*corner, 1]
    return Volume(voxels, affine)


def _merged_segments(stored: Scan) -> Scan:
    """A .seg.nrrd's label values are arbitrary. Its segments' names and codes say what is what."""
    fields = stored.fields
    numbers = [match[1] for key in fields if (match := re.fullmatch(r"Segment(\d+)_ID", key))]
    names = {n: fields.get(f"Segment{n}_Name", "") for n in numbers}
    described = {n: f"{name} {fields.get(f'Segment{n}_Tags', '')}" for n, name in names.items()}
    possible = [n for n in numbers if not OTHER_ORGAN.search(names[n])]
    lungs = [n for n in possible if LUNG.search(described[n]) or _side(names[n])]
    if len(possible) == 1:
        lungs = possible
    # Beside one side's lung, a segment with no telling name may well be the other side's.
    found = {_side(described[n]) for n in lungs}
    if not lungs or (lungs != possible and found in ({LEFT}, {RIGHT})):
        raise XeLungSegError(
            f"It is not clear which segments of {stored.name} are lung "
            f"({', '.join(names.values())}). Put the word lung in their names."
        )
    sides = [_side(described[n]) for n in lungs]
    layers = stored.voxels.reshape(*stored.voxels.shape[:3], -1)
    voxels = np.zeros(layers.shape[:3], np.uint8)
    for n, side in zip(lungs, sides, strict=True):
        layer = layers[..., int(fields.get(f"Segment{n}_Layer", n if layers.shape[3] > 1 else 0))]
        label = side if set(sides) == {LEFT, RIGHT} else 1
        voxels[layer == int(fields.get(f"Segment{n}_LabelValue", 1))] = label
    return replace(stored, voxels=voxels)


def _side(description: str) -> int:
    found = [side for side, name in SIDE_NAMES.items() if re.search(name, description, re.I)]
    return found[0] if len(found) == 1 else 0
