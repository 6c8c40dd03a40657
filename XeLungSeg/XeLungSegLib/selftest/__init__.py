"""The self-test: the real panel and the bundled model, used as a reader uses them."""

from XeLungSegLib.selftest.correcting import Correcting
from XeLungSegLib.selftest.false_headers import FalseHeaders
from XeLungSegLib.selftest.measuring import Measuring
from XeLungSegLib.selftest.retraining import Retraining


class XeLungSegTest(Correcting, FalseHeaders, Measuring, Retraining):
    pass
