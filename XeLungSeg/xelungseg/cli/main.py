"""The entry point. Each command's module is imported only when that command runs."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from xelungseg.cli import startup
from xelungseg.cli.parser import make_parser
from xelungseg.errors import XeLungSegError

TRAINING_PACKAGES = ("torch", "safetensors", "onnx", "filelock")


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    try:
        startup.load_nibabel()
        return startup.load("xelungseg.cli." + options.command.replace("-", "_")).run(options)
    except XeLungSegError as error:
        return fail(str(error))
    except ModuleNotFoundError as error:
        extra = '".[train]"' if error.name in TRAINING_PACKAGES else "."
        return fail(
            f"The package {error.name} is not installed. "
            f"In XeLungSeg's folder, run: pip install {extra}"
        )
    except MemoryError:
        return fail("There is not enough memory. Close other programs, or downsample the scan.")
    except KeyboardInterrupt:
        fail("Interrupted.")
        return 130


def fail(message: str) -> int:
    print("xelungseg: " + " ".join(message.splitlines()), file=sys.stderr)
    return 1
