"""Thoracic cavity segmentation from hyperpolarized 129Xe ventilation MRI."""

from typing import TYPE_CHECKING, Any

from xelungseg.errors import XeLungSegError

if TYPE_CHECKING:
    from xelungseg.segmentation.result import Segmentation
    from xelungseg.segmentation.segmenter import Segmenter, segment

__version__ = "0.1.0"
__all__ = ["Segmentation", "Segmenter", "XeLungSegError", "segment"]


def __getattr__(name: str) -> Any:
    """Import the engine on first use, so that importing the package costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from xelungseg.segmentation import segmenter

    return getattr(segmenter, name)
