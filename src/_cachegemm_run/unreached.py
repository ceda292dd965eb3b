"""Says once that mode "reproducible" does not reach LAPACK, if the program turns out to use it."""

from __future__ import annotations

import atexit
import sys
from typing import Any

from . import say

REMARK = (
    'cachegemm: warning: mode "reproducible" does not reach LAPACK (numpy.linalg\'s solve, svd and '
    "the like, and scipy.linalg), whose bits can change with the machine and the threads"
)


class _Lapack:
    """Stands in numpy.linalg for the module that calls LAPACK, until it is first used."""

    def __init__(self, user: Any) -> None:
        self._user, self._module = user, user._umath_linalg
        user._umath_linalg = self

    def __getattr__(self, name: str) -> Any:
        _remark(self)
        return getattr(self._module, name)


def _remark(lapack: _Lapack) -> None:
    if lapack._user._umath_linalg is lapack:
        lapack._user._umath_linalg = lapack._module
        say(REMARK)


def _remark_on_scipy(lapack: _Lapack) -> None:
    """scipy calls LAPACK from too many places to watch, so its import has to tell."""
    if "scipy.linalg" in sys.modules:
        _remark(lapack)


def numpys_linalg() -> Any:
    """Return the module in which numpy calls LAPACK. numpy 1 has another name for it."""
    return sys.modules.get("numpy.linalg._linalg") or sys.modules["numpy.linalg.linalg"]


def watch(is_first: bool) -> None:
    lapack = _Lapack(numpys_linalg())
    if is_first:
        atexit.register(_remark_on_scipy, lapack)
