"""N4 bias correction, on unit voxels as the xenon pipelines run it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import separable
from xelungseg.ventilation.recipes import N4

LONGEST = 43
"""The field is smooth, so it is fitted on at most this many samples along each axis."""


def corrected(signal: np.ndarray, inside: np.ndarray, passes: Sequence[N4]) -> np.ndarray:
    strides = [-(-n // LONGEST) for n in signal.shape]
    sparse = tuple(slice(stride // 2, None, stride) for stride in strides)
    usable = (inside & (signal > 0))[sparse]
    if np.count_nonzero(usable) < 100:
        raise XeLungSegError("The mask is too small for N4. Choose a recipe without it.")
    # N4 takes logarithms, and treats values near zero as noise, so the scale is set first.
    samples = (100 * signal[sparse] / signal[sparse][usable].mean()).astype(np.float32)
    image, mask = (sitk.GetImageFromArray(array.T) for array in (samples, usable.view(np.uint8)))
    log_field = np.zeros(samples.shape, np.float32)
    for settings in passes:
        n4 = sitk.N4BiasFieldCorrectionImageFilter()
        n4.SetSplineOrder(settings.order)
        n4.SetNumberOfControlPoints([cells + settings.order for cells in settings.mesh])
        n4.SetMaximumNumberOfIterations(settings.iterations)
        n4.SetBiasFieldFullWidthAtHalfMaximum(settings.fwhm)
        n4.SetNumberOfHistogramBins(settings.bins)
        n4.SetConvergenceThreshold(0)
        try:
            before, image = image, n4.Execute(image, mask)
        except RuntimeError as error:
            raise XeLungSegError(
                f"N4 failed ({first_line(error)}). Choose a recipe without it."
            ) from error
        log_field += sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(before)).T
    matrices = []
    for size, part in zip(signal.shape, sparse, strict=True):
        centres = np.arange(size, dtype=float)
        known = centres[part]
        matrices.append(separable.interpolate(known, np.clip(centres, known[0], known[-1])))
    return signal / np.exp(separable.apply(log_field, matrices))
