"""A case's arrays, read from the scene only when they have changed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from xelungseg.imaging.segments import SIDES
from xelungseg.imaging.volume import Volume
from XeLungSegLib import nodes
from XeLungSegLib.case import Case, changes_between
from XeLungSegLib.nodes import Node


@dataclass(frozen=True, eq=False)
class Snapshot:
    """While the automatic or the corrected mask stays the same, so does its Volume object."""

    case: Case
    sides: Volume
    automatic: Volume | None
    versions: tuple[Any, Any]

    @classmethod
    def of(cls, case: Case, last: Snapshot | None) -> Snapshot:
        versions = _version(case, case.mask), _version(case, case.automatic)
        if last and last.versions == versions:
            return last
        if last and last.versions[1] == versions[1]:
            automatic = last.automatic
        else:
            automatic = case.automatic_sides() if case.automatic else None
        return cls(case, case.sides(), automatic, versions)

    @cached_property
    def changes(self) -> Volume | None:
        """None if there are none to show."""
        changes = self.automatic and changes_between(self.automatic, self.sides)
        return changes if changes and changes.voxels.any() else None


def _version(case: Case, segmentation: Node) -> Any:
    if not segmentation:
        return None
    segments = filter(None, (segmentation.GetSegmentation().GetSegment(side.id) for side in SIDES))
    maps = [segment.GetRepresentation("Binary labelmap") for segment in segments]
    times = [part and part.GetMTime() for part in (*maps, case.scan.GetImageData())]
    place = nodes.world_affine(case.scan).tolist(), segmentation.GetTransformNodeID()
    return segmentation, times, place, case.provenance
