"""What a copy of a scan must remember of its file, for a mask to go back voxel for voxel."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import files
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import Volume

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Provenance:
    path: str | None
    series: str | None
    affine: list[list[float]]
    """For the file's voxel order, where the copy lies."""
    stated: list[list[float]]
    knows_spacing: bool = True
    knows_axes: bool = True
    has_sides: bool = True

    @classmethod
    def of(cls, scan: Scan, series: str | None = None, has_sides: bool = True) -> Provenance:
        path = str(scan.path.absolute()) if scan.path else None
        affines = scan.affine.tolist(), scan.as_stated(scan.voxels).affine.tolist()
        return cls(path, series, *affines, scan.knows_spacing, scan.knows_axes, has_sides)

    @classmethod
    def from_json(cls, text: str) -> Provenance:
        fields = json.loads(text)
        if fields.pop("format_version") > FORMAT_VERSION:
            raise XeLungSegError("A newer XeLungSeg opened this scan. Update the extension.")
        return cls(**fields)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    def in_file_order(self, volume: Volume) -> Volume:
        """Unless the copy has since been given another grid."""
        turned = volume.in_order_of(np.array(self.affine))
        return turned if self._lies_as_read(turned) else volume

    def scan_of(self, volume: Volume, name: str = "The scan") -> Scan:
        """A volume in the file's order, with what was and was not known of that file."""
        stated = np.array(self.stated) if self._lies_as_read(volume) else None
        return Scan(
            volume.voxels, volume.affine, name, None, self.knows_spacing, self.knows_axes, stated
        )

    def reread(self, volume: Volume) -> Scan:
        """As `scan_of`, with the file's own header if the file is still there and the same."""
        known = self.scan_of(volume)
        with suppress(XeLungSegError):
            if self.path and known.stated is not None:
                stored = files.read(Path(self.path), series=self.series)
                if stored.as_stated(stored.voxels).shares_grid_with(known.as_stated(known.voxels)):
                    stored = replace(stored, affine=known.affine, stated=known.stated)
                    return replace(
                        stored, knows_spacing=self.knows_spacing, knows_axes=self.knows_axes
                    )
        return known

    def _lies_as_read(self, volume: Volume) -> bool:
        return volume.shares_grid_with(Volume(volume.voxels, np.array(self.affine)))
