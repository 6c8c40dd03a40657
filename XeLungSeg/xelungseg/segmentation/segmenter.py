"""The Python interface: a loaded model, and what it returns."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import files
from xelungseg.imaging.segments import Labels, labelled
from xelungseg.imaging.volume import LEFT, RIGHT, Volume
from xelungseg.segmentation.checks import Finding, check_result, check_scan, findings_of
from xelungseg.segmentation.model import Model
from xelungseg.segmentation.onnx_runtime import OnnxRuntime
from xelungseg.segmentation.predict import Runtime, predict

if TYPE_CHECKING:
    import SimpleITK as sitk


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The lungs of one scan, on its grid and in its voxel order."""

    scan: files.Scan
    sides: Volume
    findings: list[Finding]
    model: str
    device: str

    @property
    def volume_l(self) -> float:
        return self.sides.litres

    def mask(self, labels: Labels = "binary") -> Volume:
        """1 for lung, or with `sides` 1 for the left lung and 2 for the right."""
        return labelled(self.sides, labels)

    def to_image(self, labels: Labels = "binary") -> sitk.Image:
        from xelungseg.imaging import itk

        return itk.to_image(self.mask(labels))

    def save(
        self, path: str | os.PathLike[str], labels: Labels = "binary", overwrite: bool = False
    ) -> None:
        files.write(self.sides, Path(path), self.scan, overwrite, labels=labels)

    def summary(self) -> dict[str, Any]:
        left, right = (self.sides.with_voxels(self.sides.voxels == side) for side in (LEFT, RIGHT))
        return {
            "volume_l": round(self.volume_l, 4),
            "left_l": round(left.litres, 4),
            "right_l": round(right.litres, 4),
            "findings": [vars(finding) for finding in self.findings],
            "model": self.model,
            "device": self.device,
        }


class Segmenter:
    """A model kept loaded. Call it with a path or a SimpleITK image.

    `auto` takes the GPU only in a process that has already imported PyTorch: that import alone
    lasts longer than a whole segmentation on the CPU.
    """

    def __init__(self, model: str | os.PathLike[str] = "bundled", device: str = "auto") -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise XeLungSegError(f"There is no device {device!r}. Use auto, cpu or cuda.")
        self.model = Model.load(model)
        self.fallback: Finding | None = None
        torch = sys.modules.get("torch")
        on_gpu = device == "cuda" or (device == "auto" and torch and torch.cuda.is_available())
        self._runtime: Runtime = self._start_gpu() if on_gpu else OnnxRuntime(self.model)

    def __call__(self, scan: files.Source) -> Segmentation:
        scan = files.read(scan)
        check_scan(scan)
        sides = self.predict(scan)
        check_result(scan, sides)
        findings = findings_of(sides) + ([self.fallback] if self.fallback else [])
        return Segmentation(scan, sides, findings, self.model.name, self._runtime.device)

    def predict(self, scan: Volume) -> Volume:
        """Left and right lung, unchecked."""
        try:
            return predict(scan, self.model.design, self._runtime)
        except RuntimeError as error:
            if self._runtime.device == "cpu":
                raise
            self._runtime = self._fall_back(error)
            return self.predict(scan)

    def _start_gpu(self) -> Runtime:
        try:
            from xelungseg.segmentation.torch_runtime import TorchRuntime, load_network

            return TorchRuntime(load_network(self.model), "cuda")
        except (ImportError, OSError, RuntimeError, AssertionError) as error:
            return self._fall_back(error)

    def _fall_back(self, error: Exception) -> Runtime:
        message = f"The GPU could not be used ({first_line(error)}), so this ran on the CPU."
        self.fallback = Finding("gpu-fallback", message)
        return OnnxRuntime(self.model)


def segment(scan: files.Source) -> Segmentation:
    """Segment a path or a SimpleITK image with the bundled model, which stays loaded."""
    return _bundled()(scan)


@cache
def _bundled() -> Segmenter:
    return Segmenter()
