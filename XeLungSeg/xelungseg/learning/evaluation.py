"""Models and a threshold baseline, scored against reference masks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import SimpleITK as sitk

from xelungseg.imaging import itk
from xelungseg.imaging.volume import Volume
from xelungseg.learning.cases import Case
from xelungseg.learning.metrics import score


def otsu_mask(scan: Volume) -> Volume:
    image = itk.to_image(scan.with_voxels(scan.voxels.astype(np.float32)))
    return itk.to_volume(sitk.OtsuThreshold(image, 0, 1, 256))


BASELINE = ("otsu-threshold", otsu_mask)


def evaluate(
    cases: Iterable[Case], methods: list[tuple[str, Callable[[Volume], Volume]]]
) -> list[dict[str, Any]]:
    """For each named method: its scores on every scan, and their summary."""
    rows: list[list[dict[str, Any]]] = [[] for _ in methods]
    for case in cases:
        scan, reference = case.read()
        for scans, (_, method) in zip(rows, methods, strict=True):
            scores = score(scan, method(scan).voxels, reference.voxels)
            scans.append({"scan": case.name, "subject": case.subject, **scores})
    return [
        {"name": name, "summary": summarise(scans), "scans": scans}
        for (name, _), scans in zip(methods, rows, strict=True)
    ]


def summarise(scans: list[dict[str, Any]]) -> dict[str, float | None]:
    """Means over the scans where a score is defined. Errors are averaged without their sign."""

    def mean(key: str) -> float | None:
        values = [abs(scan[key]) for scan in scans if scan[key] is not None]
        return float(np.mean(values)) if values else None

    return {
        "mean_dice": mean("dice"),
        "mean_surface_distance_mm": mean("surface_distance_mm"),
        "mean_absolute_volume_error_percent": mean("volume_error_percent"),
        "mean_absolute_vdp_error_points": mean("vdp_error_points"),
        "mean_defect_recall": mean("defect_recall"),
        "worst_dice": min(scan["dice"] for scan in scans),
    }
