"""Thoracic cavity segmentation from hyperpolarized 129Xe ventilation MRI."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xelungseg.errors import XeLungSegError

if TYPE_CHECKING:
    from xelungseg.measurement import Measurement, measure
    from xelungseg.segmentation.result import Segmentation
    from xelungseg.segmentation.segmenter import Segmenter, segment

__version__ = "0.4.1"
__all__ = ["Measurement", "Segmentation", "Segmenter", "XeLungSegError", "measure", "segment"]


def __getattr__(name: str) -> Any:
    """Import the engine on first use, so that importing the package costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "measurement" if name.lower().startswith("measure") else "segmentation.segmenter"
    return getattr(import_module(f"xelungseg.{module}"), name)
