"""Imports are most of a short run. These savings change the process, so the API gets none."""

from __future__ import annotations

import gc
import os
import sys
from importlib import import_module
from types import ModuleType


def load(module: str) -> ModuleType:
    """Import with the garbage collector paused, and keep it off those objects, at exit too."""
    if module in sys.modules:
        return sys.modules[module]
    # Our matrices are small. BLAS threads would only spin and take cores from the network.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        return import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def load_nibabel() -> None:
    """Without pydicom, which doubles that import for header extensions that we never read."""
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            load("nibabel")
        finally:
            del sys.modules["pydicom"]
