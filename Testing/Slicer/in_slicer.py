"""Runs the self-tests inside Slicer. docs/development.md gives the command."""

from pathlib import Path

import slicer.testing

slicer.testing.runUnitTest(str(Path(slicer.util.modulePath("XeLungSeg")).parent), "XeLungSeg")
