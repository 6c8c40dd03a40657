"""`xelungseg add`."""

from __future__ import annotations

from argparse import Namespace

from xelungseg.imaging import files
from xelungseg.imaging.masks import read_mask, with_sides
from xelungseg.measurement import proton_for
from xelungseg.segmentation.checks import check_placed
from xelungseg.segmentation.segmenter import Segmenter
from xelungseg.study.folder import Study, check_mask


def run(options: Namespace) -> int:
    scan = files.read(
        options.scan, spacing=options.spacing, axes=options.axes, series=options.series
    )
    check_placed(scan)
    mask, proton = read_mask(options.mask, scan), proton_for(scan, options.proton)
    result = Segmenter(options.model)(scan)
    check_mask(mask, result.sides, str(options.mask))
    case = Study.open(options.study, create=True).add(result, options.subject, proton)
    case.review(with_sides(mask, result.sides), options.reader)
    print(f"{case.folder}: review {len(case.reviews())}, {case.status}")
    return 0
