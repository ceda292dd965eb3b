"""Starts the counting for `cachegemm run --report`, and times the linear algebra that we leave.

That is timed where Python calls it, by wrappers that exist only in a run with a report.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from _cachegemm_run.imports import Watcher
from _cachegemm_run.unreached import numpys_linalg

from ..._machine import _native

# A line in these packages, or in such a folder of theirs, is not the program's.
HIDDEN = dict.fromkeys(("numpy", "scipy", "pandas", "torch", "cachegemm"), "") | {
    "sklearn": "externals"
}

# Compiled modules, what the report calls their work, and which of their functions do it.
UNREACHED = {
    "scipy.linalg._flapack": ("LAPACK", ".*"),
    "scipy.linalg._flapack_64": ("LAPACK", ".*"),
    "scipy.linalg._batched_linalg": ("LAPACK", ".*"),
    "scipy.linalg._decomp_lu_cython": ("LAPACK", "lu_dispatcher"),
    "scipy.linalg._internal_matfuncs": ("LAPACK", ".*"),
    "scipy.linalg._matfuncs_expm": ("LAPACK", ".*"),
    "scipy.linalg._matfuncs_schur_sqrtm": ("LAPACK", ".*"),
    "scipy.linalg._fblas": ("scipy's BLAS", ".*"),
    "scipy.linalg._fblas_64": ("scipy's BLAS", ".*"),
    "scipy.ndimage._nd_image": ("convolutions", "correlate.*"),
    "scipy.signal._sigtools": ("convolutions", "_convolve2d|_correlateND"),
    "scipy.sparse._sparsetools": ("sparse products", ".*_mat(vec|mat).*"),
    "scipy.sparse.linalg._dsolve._superlu": ("SuperLU", "gs.*"),
    "scipy.sparse.linalg._eigen.arpack._arpack": ("ARPACK", ".*upd"),
    "scipy.sparse.linalg._eigen.arpack._arpacklib": ("ARPACK", ".*upd.*"),
}


class _Timed(partial[Any]):
    """Passes for a compiled function. It adds no frame, so tracebacks and warnings stay alike."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.args[0], name)

    def __get__(self, *_: object) -> _Timed:
        return self  # from Python 3.14 on, a partial in a class would become a method

    def __repr__(self) -> str:
        return repr(self.args[0])

    def __reduce__(self) -> Any:
        return self.__name__


def _time(module: ModuleType, work: str, names: str) -> ModuleType:
    for name, function in list(vars(module).items()):
        is_function = callable(function) and not isinstance(function, type | _Timed)
        if is_function and not name.startswith("__") and re.fullmatch(names, name):
            timed = _Timed(_native.call_timed, function, f"{work}: {name.lstrip('_')}")
            vars(timed).update(__doc__=function.__doc__, __module__=module.__name__)
            setattr(module, name, timed)
    return module


def _time_scipys(name: str) -> None:
    from . import _scipy_blas

    module, (work, names) = sys.modules[name], UNREACHED[name]
    if name == _scipy_blas.PYTHONS and _scipy_blas.reaches(module):
        names = f"(?!{_scipy_blas.ROUTINES}$){names}"  # the hooks count those
    _time(module, work, names)


@cache
def _time_unreached() -> None:
    linalg = numpys_linalg()
    copy = ModuleType(linalg._umath_linalg.__name__)  # others still find true ufuncs in the module
    vars(copy).update(vars(linalg._umath_linalg))
    linalg._umath_linalg = _time(copy, "LAPACK", ".*")
    multiarray = sys.modules.get("numpy._core.multiarray") or sys.modules["numpy.core.multiarray"]
    _time(multiarray, "convolutions", "correlate2?")
    for name in UNREACHED:
        watcher = Watcher((name,), partial(_time_scipys, name))
        (watcher.then if name in sys.modules else watcher.start)()


def _describe(value: Any) -> tuple[tuple[int, ...], str] | None:
    """Return the shape and type of an operand that is like an array, such as a DataFrame."""
    with suppress(AttributeError, TypeError, ValueError):
        shape = tuple(map(int, value.shape))
        is_table = len(shape) == 2 and hasattr(type(value), "dtypes")
        types = "+".join(sorted(map(str, set(value.dtypes if is_table else [value.dtype]))))
        return (shape, f"{types} {type(value).__name__}") if shape else None
    return None


def start(entries: dict[Any, Any], store: Callable[[], float] | None) -> None:
    """Count every product in `entries` from now on, as csrc/python/accelerate/tally.c says."""
    hidden = tuple(
        os.path.join(folder, part, "")
        for package, part in HIDDEN.items()
        for folder in getattr(find_spec(package), "submodule_search_locations", None) or ()
    )
    _native.start_tally(entries, hidden, _describe, store)
    _time_unreached()
