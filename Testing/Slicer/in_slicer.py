"""Runs the tests that need the Slicer application. docs/development.md gives the command."""

import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE), str(HERE.parent / "Backend")]
names = sys.argv[1:] or ["XeLungSeg.XeLungSegTest", "dicom_in_slicer.Dicom"]
if (
    not unittest.TextTestRunner(sys.stdout, verbosity=2)
    .run(unittest.TestLoader().loadTestsFromNames(names))
    .wasSuccessful()
):
    raise SystemError("Some tests failed.")
