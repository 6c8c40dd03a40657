"""Fine-tunes on real thick-slice scans, cross-validated by person, and looks for forgetting.

Each fold runs `xelungseg train` on one core of its own. It needs Linux. No weights are kept.
"""

import argparse
import os
import queue
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from xelungseg import Segmenter
from xelungseg.imaging.volume import dice
from xelungseg.learning.cases import find_cases
from xelungseg.learning.evaluation import evaluate, summarise
from xelungseg.learning.intervals import mean_dice
from xelungseg.learning.sources import visit
from xelungseg.simulation import shapes
from xelungseg.simulation.simulator import make_subject


def train(cases, folder, options, cores):
    for case in cases:
        for part, path in (("images", case.image), ("masks", case.mask)):
            (folder / part).mkdir(parents=True, exist_ok=True)
            (folder / part / path.name).symlink_to(path.resolve())
    core = cores.get()
    command = ["taskset", "-c", core, sys.executable, "-m", "xelungseg", "train", folder]
    command += ["-o", folder / "model", "--from", options.model, "--minutes", options.minutes]
    try:
        subprocess.run(list(map(str, command)), check=True, stderr=subprocess.DEVNULL)
    finally:
        cores.put(core)
    return folder / "model"


def simulated(data):
    """Kinds of scan that the real ones leave out, on shapes that no model has seen."""
    sets, rng = (
        {"radial": [], "severe radial": [], "severe multislice": []},
        np.random.default_rng(9),
    )
    for path in shapes.held_back_in(data / "shapes"):
        shape = shapes.read_shape(path)
        anyone, severe = (make_subject(shape, rng, s) for s in (None, rng.uniform(0.75, 1)))
        for name, visits in sets.items():
            visits.append(visit(severe if "severe" in name else anyone, rng, kind=name.split()[-1]))
    return sets


def main(options, scratch):
    cases, cores = find_cases(options.data / "real" / "multislice"), queue.Queue()
    people = sorted({case.subject for case in cases})
    folds = [people[n :: options.folds] for n in range(options.folds)]
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def fold(number):
        others = [case for case in cases if case.subject not in folds[number]]
        return train(others, scratch / str(number), options, cores)

    with ThreadPoolExecutor(options.folds) as pool:
        tuned = [Segmenter(model, "cpu") for model in pool.map(fold, range(options.folds))]
    parent, before, after = Segmenter(options.model, "cpu"), [], []
    for left_out, model in zip(folds, tuned, strict=True):
        own = [case for case in cases if case.subject in left_out]
        old, new = evaluate(own, [("old", parent.predict), ("new", model.predict)])
        before += old["scans"]
        after += new["scans"]
    for name, scans in (("Before", before), ("After", after)):
        print(name, {key: round(value, 4) for key, value in summarise(scans).items()})
    print(f"Gain by person: {mean_dice(after, before).text('+.4f')}")
    for person in people:
        own = [(a, b) for a, b in zip(before, after, strict=True) if a["subject"] == person]
        for key in ("dice", "vdp_error_points"):
            print(person, key, *(f"{a[key]:.3f} > {b[key]:.3f}" for a, b in own), sep="  ")

    print("The parent, then each fold's model:")
    for name in ("healthy_xe", "severe_xe"):
        path = options.data / "real" / "radial" / f"{name}.nii.gz"
        print(f"{name}, litres", *(f"{model(path).volume_l:.3f}" for model in (parent, *tuned)))
    for name, visits in simulated(options.data).items():
        means = [
            np.mean([dice(model.predict(v.scan).voxels, v.mask.voxels) for v in visits])
            for model in (parent, *tuned)
        ]
        print(f"Simulated {name}, Dice", *(f"{mean:.4f}" for mean in means))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that XELUNGSEG_DATA names")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--folds", type=int, default=4)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
