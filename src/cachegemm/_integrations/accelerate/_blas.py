"""Finds out whether OpenBLAS's idle workers leave the cores to ours.

After each call they spin for 2**28 cycles, a tenth of a second, unless the environment had another
exponent when OpenBLAS was loaded. To restart them later is not safe: its threaded LU then hangs.
"""

from __future__ import annotations

import ctypes
import os
import sys
from functools import cache
from typing import Any, NamedTuple

from _cachegemm_run.spinning import VARIABLE

from ..._backends import cpu

LONGEST_HARMLESS = 20

# Through these, the symbols of numpy's and scipy's own copies of OpenBLAS can be found.
NUMPYS, SCIPYS = "numpy.linalg._umath_linalg", "scipy.linalg._fblas"
SEQUENTIAL, PTHREADS = 0, 1  # what get_parallel answers


class Blas(NamedTuple):
    rests: bool  # it is OpenBLAS, and its idle workers soon sleep
    count_threads: int  # the address of a C function, or 0


UNKNOWN = Blas(False, 0)


@cache
def _library(path: str) -> ctypes.CDLL:
    """Return a library in which the symbols of this module's BLAS can be looked up."""
    library = ctypes.PyDLL(path)  # its calls keep the GIL
    if sys.platform == "win32":
        from ..._base import _windows

        names = (x for x in _windows.imported_by(library) if "blas" in x.lower())
        return next(map(ctypes.PyDLL, names), library)
    return library


def _library_of(module: str) -> ctypes.CDLL | None:
    path = getattr(sys.modules.get(module), "__file__", None)
    return _library(path) if path else None


def _public(library: ctypes.CDLL | None, name: str) -> Any:
    """Find a function of OpenBLAS's interface, whose names depend on how it was built."""
    names = (f"{x}openblas_{name}{y}" for x in ("scipy_", "") for y in ("64_", ""))
    return next((getattr(library, x) for x in names if hasattr(library, x)), None)


def _rests(library: ctypes.CDLL | None) -> bool:
    kind = _public(library, "get_parallel")
    if library is None or kind is None or kind() != PTHREADS:
        return kind is not None and kind() == SEQUENTIAL
    if sys.platform == "win32":  # there they wait for an event, and never spin
        return True
    if hasattr(library, "openblas_thread_timeout"):
        return bool(0 < library.openblas_thread_timeout() <= LONGEST_HARMLESS)
    given = os.environ.get(VARIABLE, "")  # numpy 2.5's wheels hide that function
    return given.isdecimal() and 0 < int(given) <= LONGEST_HARMLESS


def _thread_counter(library: ctypes.CDLL | None) -> Any:
    kind = _public(library, "get_parallel")
    return _public(library, "get_num_threads") if kind and kind() != SEQUENTIAL else None


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def numpys() -> Blas:
    """Describe numpy's BLAS. Its workers rest only if those of scipy's own copy do too."""
    library, scipys = _library_of(NUMPYS), _library_of(SCIPYS)
    rests = _rests(library) and (scipys is None or _rests(scipys))
    if not (count := _thread_counter(library)):
        return Blas(rests, 0)
    outnumbered = "OPENBLAS_NUM_THREADS" in os.environ and count() > cpu.get_num_threads()
    return Blas(rests and not outnumbered, _address(count))


def scipys() -> tuple[bool, int]:
    """Tell whether scipy's BLAS is OpenBLAS, and give the address of what counts its threads."""
    library = _library_of(SCIPYS)
    return _public(library, "get_parallel") is not None, _address(_thread_counter(library))


def holds_the_cores() -> bool:
    """Tell whether OpenBLAS has workers that spin for long, which the variable would prevent."""
    libraries = [x for x in map(_library_of, (NUMPYS, SCIPYS)) if _public(x, "get_parallel")]
    threaded = [x for x in libraries if _public(x, "get_parallel")() == PTHREADS]
    return any(_public(x, "get_num_threads")() > 1 and not _rests(x) for x in threaded)
