"""The commands and their arguments."""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import NoReturn

from xelungseg import __version__
from xelungseg.learning.recipe import PRESETS
from xelungseg.ventilation import recipes


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"xelungseg: {message}. See `{self.prog} --help`.\n")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**63:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 2^63")
    return int(text)


def minutes(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a time above 0")
    return float(text)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="xelungseg",
        description="Find the thoracic cavity in hyperpolarized 129Xe ventilation MRI. "
        "Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    def output(to: argparse.ArgumentParser, metavar: str, meaning: str) -> None:
        to.add_argument("-o", "--output", type=Path, required=True, metavar=metavar, help=meaning)

    sample = command("sample", "Write a simulated xenon scan, its 1H scan and its true mask.")
    output(sample, "DIR", "the folder to write them in")

    segment = command("segment", "Write the thoracic cavity mask of each scan.")
    segment.add_argument(
        "scans",
        type=Path,
        nargs="+",
        metavar="SCAN",
        help="an image file, a DICOM folder, or a folder tree of them",
    )
    output(segment, "OUT", "the mask's file for one scan; a folder for several")
    segment.add_argument(
        "--model", default="bundled", metavar="M", help="a model folder (default: bundled)"
    )
    segment.add_argument(
        "--labels",
        choices=("binary", "sides"),
        default="binary",
        help="binary: 1 is lung (default); sides: 1 is left, 2 is right",
    )
    segment.add_argument(
        "--for",
        dest="profile",
        choices=("duke-gx", "duke-vent", "xipline"),
        help="write the mask as that pipeline reads it",
    )
    segment.add_argument(
        "--overwrite", action="store_true", help="replace masks even if they were edited"
    )

    segment.add_argument("--picture", action="store_true", help="write a PNG of each outline too")
    segment.add_argument(
        "--study", type=Path, metavar="DIR", help="queue each scan for review there"
    )

    measure = command("measure", "Give lung volume, VDP and the other measures within a mask.")
    add = command("add", "Add a scan and its corrected mask to a study.")
    add.add_argument("study", type=Path, metavar="STUDY", help="a study, or a new folder for one")
    add.add_argument("--subject", required=True, metavar="ID", help="not the patient's name")
    measure.add_argument("--report", type=Path, metavar="FILE.pdf", help="write a one-page report")
    for each in (measure, add):
        each.add_argument("scan", type=Path, metavar="SCAN", help="an image file or a DICOM folder")
        each.add_argument("mask", type=Path, metavar="MASK", help="a mask on the scan's grid")
        each.add_argument("--proton", type=Path, metavar="FILE", help="the 1H scan")
        each.add_argument(
            "--model", default="bundled", metavar="M", help="to compare the mask with"
        )
        each.add_argument("--reader", default="", metavar="NAME", help="who checked the mask")
    for each in (segment, measure):
        each.add_argument(
            "--recipe",
            default=recipes.DEFAULT,
            metavar="NAME",
            help=f"{', '.join(recipes.RECIPES)}, or a JSON file (default: {recipes.DEFAULT})",
        )

    audit = command("audit", "Write a study's reviews, with Dice and VDP before and after each.")
    audit.add_argument("study", type=Path, metavar="STUDY", help="a study's folder")
    output(audit, "FILE.csv", "the table to write")

    simulate = command("simulate", "Simulate ventilation scans and their masks on lung shapes.")
    simulate.add_argument("shapes", type=Path, metavar="SHAPES", help="a folder of lung label maps")
    output(simulate, "DIR", "a new folder for images/, masks/ and cases.csv")
    simulate.add_argument(
        "--count", type=count, metavar="N", help="how many scans (default: one per shape)"
    )
    simulate.add_argument("--seed", type=seed, default=0, metavar="N", help="default: 0")
    simulate.add_argument("--scanner", choices=("multislice", "radial"), help="default: both")
    simulate.add_argument(
        "--held-back", action="store_true", help="use only shapes that training never sees"
    )

    train = command("train", "Train a model on lung shapes, or on scans with masks.")
    train.add_argument(
        "data", type=Path, metavar="DATA", help="lung shapes, a study, or images/ and masks/"
    )
    output(train, "MODEL", "a new folder for the model")
    train.add_argument(
        "--from", dest="start", metavar="MODEL", help="start from a model folder, or `bundled`"
    )
    train.add_argument(
        "--preset", choices=PRESETS, help="default: bundled, or fine-tune with --from"
    )
    budget = train.add_mutually_exclusive_group()
    budget.add_argument(
        "--steps", type=count, metavar="N", help="N steps a stage (default: the preset's)"
    )
    budget.add_argument("--minutes", type=minutes, metavar="N", help="N minutes in all")
    train.add_argument("--seed", type=seed, metavar="N", help="default: 0")
    train.add_argument(
        "--predictor",
        choices=("gas", "proton"),
        help="the image that preset paper's predictor reads (default: gas)",
    )
    train.add_argument("--resume", action="store_true", help="go on from the last checkpoint")

    evaluate = command("evaluate", "Score models and a threshold baseline against reference masks.")
    evaluate.add_argument(
        "data", type=Path, metavar="DATA", help="a study, or a folder with images/ and masks/"
    )
    evaluate.add_argument(
        "--model", action="append", metavar="M", help="may be repeated (default: bundled)"
    )
    evaluate.add_argument(
        "--held-back",
        action="store_true",
        help="only subjects that training never sees; judges a second model against the first",
    )

    stress = command("stress", "Degrade scans on purpose, and tabulate what each fault costs.")
    stress.add_argument(
        "data", type=Path, nargs="+", metavar="DATA", help="cases, or shapes to simulate them on"
    )
    stress.add_argument("--model", default="bundled", metavar="M", help="default: bundled")

    compare = command(
        "compare", "Train and score each part of the published method, at small size."
    )
    compare.add_argument("shapes", type=Path, metavar="SHAPES", help="a folder of lung label maps")
    output(compare, "DIR", "a new folder, or that of a stopped comparison")
    compare.add_argument("--real", type=Path, metavar="DATA", help="real cases to score on too")
    compare.add_argument(
        "--steps", type=count, default=400, metavar="N", help="of each stage (default: 400)"
    )
    compare.add_argument(
        "--subjects", type=count, default=60, metavar="N", help="to train on (default: 60)"
    )
    compare.add_argument("--seed", type=seed, default=0, metavar="N", help="default: 0")

    keras = command("import-keras", "Make a model folder of the Keras weights of Duke's V-Net.")
    keras.add_argument("file", type=Path, metavar="FILE.h5", help="such as model_ANATOMY_VEN.h5")
    output(keras, "MODEL", "a new folder for the model")

    for each in (segment, measure, add):
        each.add_argument(
            "--spacing",
            type=float,
            nargs=3,
            metavar=("X", "Y", "Z"),
            help="the true voxel size in mm, along the file's three axes",
        )
        each.add_argument(
            "--axes", metavar="CODE", help="where the file's axes run towards, such as LIP"
        )
        each.add_argument(
            "--series", metavar="KEY", help="which series, volume or variable, if there are several"
        )
    for each in (segment, train, evaluate, stress, compare):
        each.add_argument(
            "--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: auto"
        )
    for each in (segment, measure, evaluate, stress):
        each.add_argument(
            "--json", action="store_true", help="print one JSON object, and nothing else"
        )
    return parser
