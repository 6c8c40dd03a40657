"""Alignment to a mask of the lungs: of a 1H scan, and of a gas scan for training.

1H and gas share almost no contrast, so the gas scan takes part through the cavity that the network
finds in it, defects included. On 1H that cavity is dark, and the tissue around it is bright.
"""

from __future__ import annotations

from typing import Literal

import numpy as np
import SimpleITK as sitk
from scipy import fft, ndimage

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import itk, separable
from xelungseg.imaging.volume import LPS_TO_RAS, Volume, bounding_box

Kind = Literal["rigid", "affine"]

STEP_MM = 5.0
WALL_MM = 12.0
"""How far out from the cavity the 1H scan is expected to be tissue."""
LEAST_COVERAGE = 0.6
LEAST_CORRELATION = 0.35
MOST_STRETCH = 1.4


def align(proton: Volume, cavity: Volume, kind: Kind = "rigid") -> np.ndarray:
    """The 4 x 4 matrix, in RAS millimetres, that moves the 1H scan onto the cavity."""
    if proton.voxels.max() <= max(proton.voxels.min(), 0):
        raise XeLungSegError("The 1H scan is blank. Choose another.")
    lungs, region = _target(cavity)
    expected = lungs.with_voxels(1 - lungs.voxels)
    tissue, seen = _saturated(proton)
    shift = _best_shift(expected, region, tissue, seen)
    matrix, correlation = _refine(expected, region, tissue, seen, shift, kind)
    stretches = np.abs(np.log(np.linalg.svd(matrix[:3, :3], compute_uv=False)))
    if correlation < LEAST_CORRELATION or stretches.max() > np.log(MOST_STRETCH):
        raise _no_match()
    return matrix


def onto_mask(gas: Volume, mask: Volume) -> Volume:
    """The gas scan, moved into a mask that was drawn on another breath-hold.

    The motion is rigid, because a stretch would pull gas over the defects at the lungs' edge.
    """
    matrix, _ = _refine(*_target(mask), *_saturated(gas), np.zeros(3), "rigid")
    return itk.resample(Volume(gas.voxels, matrix @ gas.affine), mask)


def _target(cavity: Volume) -> tuple[Volume, np.ndarray]:
    """A coarse copy of the lungs, and the region in and around them that is compared."""
    lungs = _coarse(cavity.with_voxels(cavity.voxels > 0))
    lungs = lungs.crop(bounding_box(lungs.voxels > 0.5)).pad([int(WALL_MM / STEP_MM) + 1] * 3)
    region = ndimage.distance_transform_edt(lungs.voxels < 0.5) * STEP_MM <= WALL_MM
    # Where the gas scan has no slices, nothing is known of the lungs' edge.
    region &= itk.resample(cavity.with_voxels(np.ones_like(cavity.voxels)), lungs).voxels > 0
    return lungs, region


def _saturated(image: Volume) -> tuple[Volume, np.ndarray]:
    """A coarse copy, and where it was scanned. Unclipped, hot spots would outweigh the edges."""
    coarse = _coarse(image)
    seen = _coarse(image.with_voxels(np.ones(image.voxels.shape, np.uint8))).voxels > 0.5
    ceiling = np.quantile(coarse.voxels[coarse.voxels > coarse.voxels.mean()], 0.5)
    return coarse.with_voxels(np.minimum(coarse.voxels / np.float32(ceiling), 1)), seen


def _no_match() -> XeLungSegError:
    return XeLungSegError(
        "The 1H scan shows no dark lungs of this shape, so it was left where it is. "
        "Check that it is this person's 1H chest scan."
    )


def _coarse(volume: Volume) -> Volume:
    sigmas = list(0.4 * STEP_MM / volume.spacing)
    smooth = separable.blur(volume.voxels, sigmas)
    return itk.upright(volume.with_voxels(smooth), STEP_MM)


def _best_shift(
    expected: Volume, region: np.ndarray, tissue: Volume, seen: np.ndarray
) -> np.ndarray:
    """Correlation at every shift at once, so the two scans' origins need not agree at all."""

    a, b = tissue.voxels, expected.voxels
    full = np.add(a.shape, b.shape) - 1
    size = [fft.next_fast_len(int(n), real=True) for n in full]
    moving = [fft.rfftn((seen * a**power).astype(np.float32), size) for power in range(3)]
    fixed = [fft.rfftn(np.flip(region * b**power).astype(np.float32), size) for power in range(3)]

    def summed(power_of_a: int, power_of_b: int) -> np.ndarray:
        return fft.irfftn(moving[power_of_a] * fixed[power_of_b], size)[tuple(map(slice, full))]

    count, sum_a, sum_b = np.maximum(summed(0, 0), 1), summed(1, 0), summed(0, 1)
    covariance = summed(1, 1) - sum_a * sum_b / count
    variance_a = np.maximum(summed(2, 0) - sum_a**2 / count, 1)
    variance_b = np.maximum(summed(0, 2) - sum_b**2 / count, 1)
    score = covariance / np.sqrt(variance_a * variance_b)
    score[count < LEAST_COVERAGE * region.sum()] = 0
    if score.max() <= 0:
        raise _no_match()
    corner = np.array(np.unravel_index(score.argmax(), score.shape)) - b.shape + 1
    return tissue.affine[:3] @ [*corner, 1] - expected.affine[:3, 3]


def _refine(
    expected: Volume,
    region: np.ndarray,
    tissue: Volume,
    seen: np.ndarray,
    shift: np.ndarray,
    kind: Kind,
) -> tuple[np.ndarray, float]:
    """ITK's transform runs from fixed to moving points in LPS; ours is its inverse in RAS."""
    to_lps = LPS_TO_RAS
    centre = (to_lps @ expected.affine @ [*np.array(region.shape) / 2, 1])[:3]
    transform = sitk.Euler3DTransform() if kind == "rigid" else sitk.AffineTransform(3)
    transform.SetCenter(centre.tolist())
    transform.SetTranslation((to_lps[:3, :3] @ shift).tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(itk.to_image(expected.with_voxels(region.astype(np.uint8))))
    method.SetMetricMovingMask(itk.to_image(tissue.with_voxels(seen.astype(np.uint8))))
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=2, minStep=0.02, numberOfIterations=100, gradientMagnitudeTolerance=1e-8
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(itk.to_image(expected), itk.to_image(tissue))
    except RuntimeError as error:
        raise _no_match() from error
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    matrix[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return np.linalg.inv(to_lps @ matrix @ to_lps), abs(method.GetMetricValue()) ** 0.5
