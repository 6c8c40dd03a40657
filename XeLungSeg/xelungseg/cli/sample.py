"""`xelungseg sample`."""

from __future__ import annotations

from argparse import Namespace

from xelungseg.imaging import files
from xelungseg.simulation.sample import make_sample


def run(options: Namespace) -> int:
    volumes = {options.output / f"{name}.nii.gz": v for name, v in make_sample()._asdict().items()}
    for path in volumes:
        files.protect_edits(path)
    for path, volume in volumes.items():
        files.write(volume, path)
        print(path)
    return 0
