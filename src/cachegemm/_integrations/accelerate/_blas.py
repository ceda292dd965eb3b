"""Keeps OpenBLAS's idle workers from taking the cores that ours need.

After each call they spin for 2**28 cycles, a tenth of a second. OpenBLAS reads another exponent
from the environment when it is loaded, and applies it when it starts its workers.
"""

from __future__ import annotations

import ctypes
import os
import sys
from functools import cache
from typing import Any, NamedTuple

from ..._backends import cpu

VARIABLE = "OPENBLAS_THREAD_TIMEOUT"
BRIEF = 18  # about 0.1 ms: LAPACK's next call finds the workers awake, and our next finds them gone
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
    return ctypes.PyDLL(path)  # its calls keep the GIL


def _library_of(module: str) -> ctypes.CDLL | None:
    path = getattr(sys.modules.get(module), "__file__", None)
    return _library(path) if path else None


def _public(library: ctypes.CDLL | None, name: str) -> Any:
    """Find a function of OpenBLAS's interface, whose names depend on how it was built."""
    names = (f"{x}openblas_{name}{y}" for x in ("scipy_", "") for y in ("64_", ""))
    return next((getattr(library, x) for x in names if hasattr(library, x)), None)


def _let_rest(library: ctypes.CDLL | None) -> bool:
    """Make a loaded OpenBLAS spin only briefly, if that is safe. Tell whether it now does."""
    kind = _public(library, "get_parallel")
    if library is None or kind is None or kind() != PTHREADS:
        return kind is not None and kind() == SEQUENTIAL
    needed = ("openblas_thread_timeout", "openblas_read_env", "blas_thread_shutdown_")
    if not all(hasattr(library, name) for name in needed):  # as in numpy 2.5's wheels
        given = os.environ.get(VARIABLE, "")
        return given.isdecimal() and 0 < int(given) <= LONGEST_HARMLESS
    # It stops its workers in this way before every fork, and its next call starts them again. That
    # would break a call that another thread has under way.
    if not library.openblas_thread_timeout() and len(sys._current_frames()) == 1:
        library.openblas_read_env()
        library.blas_thread_shutdown_()
    return bool(0 < library.openblas_thread_timeout() <= LONGEST_HARMLESS)


def calm() -> Blas:
    """Shorten the spinning for good, in copies yet to be loaded too, unless the user has chosen."""
    if VARIABLE not in os.environ:
        os.putenv(VARIABLE, str(BRIEF))
    library, scipys = _library_of(NUMPYS), _library_of(SCIPYS)
    rests = _let_rest(library) and (scipys is None or _let_rest(scipys))
    kind, count = _public(library, "get_parallel"), _public(library, "get_num_threads")
    if not kind or not count or kind() == SEQUENTIAL:
        return Blas(rests, 0)
    outnumbered = "OPENBLAS_NUM_THREADS" in os.environ and count() > cpu.get_num_threads()
    return Blas(rests and not outnumbered, ctypes.cast(count, ctypes.c_void_p).value or 0)
