"""The Slicer module's entry point. Its code is in XeLungSegLib."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from XeLungSegLib import arrivals, layouts
from XeLungSegLib.logic import XeLungSegLogic
from XeLungSegLib.selftest import XeLungSegTest
from XeLungSegLib.widget import XeLungSegWidget

__all__ = ["XeLungSeg", "XeLungSegLogic", "XeLungSegTest", "XeLungSegWidget"]


class XeLungSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "XeLungSeg"
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Segmentations", "SegmentEditor", "Terminologies", "Volumes"]
        parent.contributors = ["XeLungSeg developers"]
        parent.helpText = _(
            "Finds the thoracic cavity, unventilated lung included, in a hyperpolarized 129Xe "
            "ventilation MRI. Choose the scan, click Segment, check and correct the outline, then "
            "export it. This is research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "The method follows Leewiwatwong et al., ISMRM 2021, abstract 0391. The bundled model "
            "learned from lung shapes of the TotalSegmentator (Wasserthal et al.), COVID-19-20 "
            "(Ma et al.), Learn2Reg (Hering, Murphy and van Ginneken) and LUNA16 data sets."
        )
        # A saved scene may name our layouts before the module has ever been opened.
        slicer.app.connect("startupCompleted()", layouts.register)
        arrivals.watch_loading()
