"""Asks OpenBLAS to let its idle workers sleep soon, which it hears only while it is loading."""

from __future__ import annotations

import os
import sys

VARIABLE = "OPENBLAS_THREAD_TIMEOUT"
# The workers then spin for 2**18 cycles, about 0.1 ms. LAPACK's next call finds them awake, and
# our next finds them gone.
BRIEF = "18"


def shorten_for_load_ext() -> None:
    """Make the setting if `%load_ext cachegemm` is about to import numpy.

    IPython imports the package, and so numpy, before it calls the extension. Only the call stack
    tells that import from any other, which has to change nothing.
    """
    frame = sys._getframe() if "IPython" in sys.modules and "numpy" not in sys.modules else None
    while frame:
        is_loader = frame.f_globals.get("__name__") == "IPython.core.extensions"
        if is_loader and frame.f_locals.get("module_str") == "cachegemm":
            os.environ.setdefault(VARIABLE, BRIEF)
        frame = frame.f_back
