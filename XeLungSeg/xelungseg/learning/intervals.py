"""Means with 95% intervals over subjects. One person's scans count as one."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

LEAST_SUBJECTS = 3

Scores = list[dict[str, Any]]
"""One row for each scan, as `evaluation.evaluate` gives them."""


class Interval(NamedTuple):
    mean: float
    half_width: float | None
    """Student's t. None with too few subjects."""
    subjects: int

    def text(self, form: str = ".3f") -> str:
        spread = "" if self.half_width is None else f" ± {self.half_width:{form.lstrip('+')}}"
        return f"{self.mean:{form}}{spread}"


def mean_dice(scans: Scores, less: Scores | None = None) -> Interval:
    """Of the scans or, scan by scan, of what they gain over another method's."""
    by_subject = defaultdict(list)
    for scan, other in zip(scans, less or [{"dice": 0}] * len(scans), strict=True):
        by_subject[scan["subject"]].append(scan["dice"] - other["dice"])
    means = np.array([np.mean(values) for values in by_subject.values()])
    count = len(means)
    if count < LEAST_SUBJECTS:
        return Interval(float(means.mean()), None, count)
    half_width = stdtrit(count - 1, 0.975) * means.std(ddof=1) / count**0.5
    return Interval(float(means.mean()), float(half_width), count)


def verdict(old: Scores, new: Scores) -> str:
    """Whether the new model is better than the old, in a sentence."""
    count = len({scan["subject"] for scan in new})
    if count < LEAST_SUBJECTS:
        return (
            f"Too few subjects to judge: {count} held back, and it takes {LEAST_SUBJECTS}. "
            "Add more subjects, or check the new model's masks by eye."
        )
    gain = mean_dice(new, old)
    if abs(gain.mean) <= (gain.half_width or 0):
        finding = "No clear difference"
    else:
        finding = f"The new model is {'better' if gain.mean > 0 else 'worse'}"
    return f"{finding}: Dice {gain.text('+.3f')} (95% interval) on {count} held-back subjects."
