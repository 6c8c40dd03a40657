"""Slices side by side, as a radiologist sees them: the patient's right on the picture's left."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from xelungseg.imaging import atomic, separable
from xelungseg.imaging.segments import BOTH, SIDES
from xelungseg.imaging.volume import Volume, bounding_box
from xelungseg.ventilation.recipes import COLOURS

TILE_PIXELS, MARGIN_MM = 360, 22


@dataclass(frozen=True, eq=False)
class Montage:
    """Evenly spaced slices through the lungs of one mask, which is in RAS order."""

    mask: Volume
    has_sides: bool
    slices: list[int]
    across: np.ndarray
    down: np.ndarray
    """Where each column and row of a tile lies, in millimetres from the first voxel."""

    @classmethod
    def of(cls, mask: Volume, has_sides: bool, count: int) -> Montage:
        mask = mask.in_ras_order()
        box, through = bounding_box(mask.voxels), mask.slice_axis
        depth = box[through].stop - box[through].start
        count = min(count, depth)
        slices = box[through].start + ((np.arange(count) + 0.5) * depth / count).astype(int)
        spans = [
            axis[part]
            for n, (axis, part) in enumerate(zip(mask.axes(), box, strict=True))
            if n != through
        ]
        step = (max(np.ptp(span) for span in spans) + 2 * MARGIN_MM) / TILE_PIXELS
        across, down = (np.arange(s[-1] + MARGIN_MM, s[0] - MARGIN_MM, -step) for s in spans)
        return cls(mask, has_sides, slices[::-1].tolist(), across, down)

    @property
    def edges(self) -> str:
        """The patient's directions at a tile's left and right edge."""
        return "AP" if self.mask.slice_axis == 0 else "RL" if self.has_sides else "??"

    def outlined(self, image: Volume) -> np.ndarray:
        """Tiles, indexed [slice, row, column, colour], of an image on the mask's grid."""
        from scipy import ndimage

        tiles = self._grey(image)
        labels = self._tiles(self.mask, smooth=False)
        for segment in SIDES if self.has_sides else [BOTH]:
            inside = labels == segment.label if self.has_sides else labels > 0
            core = ndimage.binary_erosion(inside, np.ones((1, 3, 3)), iterations=2)
            tiles[inside & ~core] = segment.colour
        return tiles

    def coloured(self, bins: Volume, background: Volume | None) -> np.ndarray:
        labels = self._tiles(bins, smooth=False).astype(int)
        tiles = self._grey(background) if background else np.zeros((*labels.shape, 3))
        tiles[labels > 0] = np.array(COLOURS)[labels[labels > 0] - 1]
        return tiles

    def _grey(self, image: Volume) -> np.ndarray:
        tiles = self._tiles(image, smooth=True)
        signal = tiles[tiles > tiles.mean()]
        white = np.quantile(signal, 0.98) if signal.size else 1
        return np.clip(tiles / white, 0, 1)[..., None].repeat(3, axis=3)

    def _tiles(self, volume: Volume, smooth: bool) -> np.ndarray:
        through = self.mask.slice_axis
        own = [axis for n, axis in enumerate(self.mask.axes()) if n != through]
        wanted = (self.across, self.down)
        if not smooth:
            wanted = tuple(
                np.rint(at / axis[1]) * axis[1] for at, axis in zip(wanted, own, strict=True)
            )
        across, down = (matrix.round(5) for matrix in map(separable.interpolate, own, wanted))
        stack = np.moveaxis(volume.in_ras_order().voxels, through, 0)[self.slices]
        if smooth:  # An image's scale may lie outside float32's range.
            stack = stack / (stack.max() or 1)
        return separable.apply(stack, [np.eye(len(stack)), across, down]).swapaxes(1, 2)


def sheet(tiles: np.ndarray, columns: int) -> np.ndarray:
    """Tiles in rows, as one 8-bit picture."""
    tiles = np.pad(tiles, [(0, -len(tiles) % columns), (0, 0), (0, 0), (0, 0)])
    rows = tiles.reshape(-1, columns, *tiles.shape[1:]).swapaxes(1, 2)
    return (255 * rows.reshape(len(rows) * tiles.shape[1], -1, 3)).astype(np.uint8)


def write_picture(scan: Volume, sides: Volume, has_sides: bool, path: Path) -> None:
    from PIL import Image

    tiles = Montage.of(sides, has_sides, 12).outlined(scan)
    with atomic.staged(path) as temporary:
        Image.fromarray(sheet(tiles, min(len(tiles), 4))).save(temporary, "PNG", compress_level=1)
