"""`xelungseg simulate`."""

from __future__ import annotations

from argparse import Namespace

import numpy as np
from tqdm import trange

from xelungseg.cli.table import write_csv
from xelungseg.imaging import atomic, files
from xelungseg.simulation import shapes
from xelungseg.simulation.simulator import make_subject, scan_subject


def run(options: Namespace) -> int:
    folder = options.output
    paths = (shapes.held_back_in if options.held_back else shapes.find_shapes)(options.shapes)
    order = np.random.default_rng(options.seed).permutation(len(paths))
    rows = []
    with atomic.new_folder(folder):
        for number in trange(options.count or len(paths), unit="scan", disable=None):
            index = order[number % len(paths)]
            rng = np.random.default_rng([options.seed, 4, number])
            subject = make_subject(shapes.read_shape(paths[index]), rng)
            scan = scan_subject(subject, rng, options.scanner)
            name = f"sub-{index:04d}_sim-{number:05d}.nii.gz"
            files.write(scan.image, folder / "images" / name)
            files.write(scan.mask, folder / "masks" / name)
            rows.append(
                {
                    "file": name,
                    "shape": files.stem_of(paths[index]),
                    "scanner": scan.scanner,
                    "severity": round(subject.severity, 3),
                    "snr": round(scan.snr, 1),
                    "volume_l": round(scan.mask.litres, 3),
                }
            )
        write_csv(folder / "cases.csv", list(rows[0]), rows)
    print(f"Wrote {len(rows)} simulated scans and their masks to {folder}")
    return 0
