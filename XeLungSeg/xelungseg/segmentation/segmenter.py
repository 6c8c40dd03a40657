"""The Python interface: a loaded model."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import files
from xelungseg.imaging.masks import with_sides
from xelungseg.imaging.volume import Volume
from xelungseg.segmentation import findings
from xelungseg.segmentation.checks import check_result, check_scan
from xelungseg.segmentation.findings import Finding
from xelungseg.segmentation.model import Model
from xelungseg.segmentation.onnx_runtime import OnnxRuntime
from xelungseg.segmentation.placement import placed
from xelungseg.segmentation.predict import Prediction, Runtime, predict
from xelungseg.segmentation.result import Segmentation
from xelungseg.segmentation.survey import Survey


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

    def __call__(
        self,
        scan: files.Source,
        *,
        spacing: Sequence[float] | None = None,
        axes: str | None = None,
        series: str | None = None,
    ) -> Segmentation:
        scan = files.read(scan, spacing=spacing, axes=axes, series=series)
        check_scan(scan)
        scan, has_sides = placed(scan)
        prediction = self._predict(scan)
        survey = Survey.of(scan, prediction.sides)
        check_result(scan, prediction.sides, survey)
        found = [
            *findings.of_geometry(scan, has_sides),
            *findings.of_mask(scan, prediction.sides, has_sides, survey),
            *filter(None, [self.fallback]),
        ]
        device = self._runtime.device
        return Segmentation(scan, prediction, has_sides, found, self.model.name, device)

    def predict(self, scan: Volume) -> Volume:
        """Left and right lung, unchecked."""
        return self._predict(scan).sides

    def _predict(self, scan: Volume) -> Prediction:
        try:
            found = predict(scan, self.model.design, self._runtime)
        except RuntimeError as error:
            if self._runtime.device == "cpu":
                raise
            self._runtime = self._fall_back(error)
            return self._predict(scan)
        if self.model.design.architecture.outputs == 1 and found.cavity.max() > 0.5:
            return replace(found, sides=with_sides(found.sides, bundled().predict(scan)))
        return found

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


def segment(
    scan: files.Source,
    *,
    spacing: Sequence[float] | None = None,
    axes: str | None = None,
    series: str | None = None,
) -> Segmentation:
    """Segment a path or a SimpleITK image with the bundled model, which stays loaded."""
    return bundled()(scan, spacing=spacing, axes=axes, series=series)


@cache
def bundled() -> Segmenter:
    return Segmenter()
