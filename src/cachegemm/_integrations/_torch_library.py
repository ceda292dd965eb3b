"""Finds functions and variables in the C++ libraries of a torch that has been imported."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import Any

from .._machine import _native
from .._ops._gemm import gemm

THREADS = _native.TORCH_THREADS


@cache
def address(symbol: str) -> int:
    """Return 0 for a symbol that torch's libraries lack."""
    found = getattr(ctypes.CDLL(sys.modules["torch"]._C.__file__), symbol, 0)
    return ctypes.cast(found, ctypes.c_void_p).value or 0


@cache
def gemm_on_its_threads() -> Any:
    """Borrow torch's OpenMP threads, if it has any: they spin on the cores that ours need."""
    has_team = sys.modules["torch"]._C.has_openmp
    return _native.on_torchs_threads(gemm, address(THREADS)) if has_team else gemm
