"""`xelungseg import-keras`."""

from __future__ import annotations

from argparse import Namespace

from xelungseg.learning.keras_import import import_keras


def run(options: Namespace) -> int:
    import_keras(options.file, options.output)
    print(f"Wrote {options.output}. Check it on a scan whose mask you know.")
    return 0
