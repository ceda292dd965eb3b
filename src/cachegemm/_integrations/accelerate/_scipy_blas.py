"""Switches the hooks in scipy's calls of its BLAS on and off, once the program has imported those.

scikit-learn, statsmodels and numba call `scipy.linalg.cython_blas`, which passes each call on to
the BLAS. The hooks sit in that last step, so it does not matter what has been imported before.
"""

from __future__ import annotations

import ctypes
import sys
import warnings
from functools import cache
from importlib import import_module
from types import ModuleType

from ..._base._options import promises_bits
from ..._base._problem import Mode
from ..._machine import _native
from . import _blas

CYTHONS, PYTHONS = "scipy.linalg.cython_blas", _blas.SCIPYS
# The number of each module's hooks in scipy_blas.c. `expm` is in one of the last two, by release.
MODULES = {
    CYTHONS: 0,
    PYTHONS: 1,
    "scipy.linalg._matfuncs_expm": 2,
    "scipy.linalg._internal_matfuncs": 2,
}
ROUTINES = "[sdcz](gemm|gemv|syrk|herk)"


@cache
def reaches(module: ModuleType) -> bool:
    """Find the slots through which a module calls the routines, and tell whether it has all."""
    start = getattr(ctypes.PyDLL(module.__file__), f"PyInit_{module.__name__.split('.')[-1]}")
    address = ctypes.cast(start, ctypes.c_void_p).value or 0
    return _native.find_scipys_blas(MODULES[module.__name__], address)


def switch(mode: Mode | None) -> None:
    if mode:
        reached = {}
        if PYTHONS in sys.modules:  # it is missing where the BLAS has 64-bit integers
            import_module(CYTHONS)
            reached = {x: reaches(sys.modules[x]) for x in MODULES if x in sys.modules}
        if promises_bits(mode) and not (reached.get(CYTHONS) and reached[PYTHONS]):
            message = "cachegemm cannot reach this scipy's BLAS, so its products have its own bits"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    _native.hook_scipys_blas(bool(mode), *_blas.scipys())
