"""The picture of a training run."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

WIDTH, HEIGHT, HEADING, MARGIN = 400, 110, 18, 4

Points = Sequence[Sequence[float]]


def draw(loss: Points, dice: Points) -> Any:
    """Both run over the progress, from 0 to 1. Each fills the height, and states its range."""
    picture = qt.QPixmap(WIDTH, HEIGHT)
    picture.fill(qt.QColor(0, 0, 0, 0))
    painter = qt.QPainter(picture)
    painter.setPen(slicer.app.palette().color(qt.QPalette.Mid))
    painter.drawRect(0, HEADING, WIDTH - 1, HEIGHT - HEADING - 1)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    for left, name, colour, points in (
        (0, _("Loss"), "#d9730d", loss),
        (WIDTH * 2 // 5, _("Held-back Dice"), "#2a7de1", dice),
    ):
        if not points:
            continue
        low, high = (extreme(value for _x, value in points) for extreme in (min, max))
        painter.setPen(qt.QPen(qt.QColor(colour), 2))
        painter.drawText(left, HEADING - 5, f"{name} {low:.3f}–{high:.3f}")
        scale = (HEIGHT - HEADING - 2 * MARGIN) / max(high - low, 1e-3)
        places = [
            qt.QPointF(MARGIN + x * (WIDTH - 2 * MARGIN), HEIGHT - MARGIN - (value - low) * scale)
            for x, value in points
        ]
        for start, end in pairwise(places):
            painter.drawLine(start, end)
        painter.drawEllipse(places[-1], 2, 2)
    painter.end()
    return picture
