"""Loads the compiled module, and names its enumerations."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from .._dtypes import Array, DType

_module = import_module("cachegemm._cachegemm_core")
ffi: Any = _module.ffi
lib: Any = _module.lib
if not lib.cg_add_python_calls(ffi.cast("void *", id(_module))):
    raise ImportError(f"cachegemm was not built for numpy {np.__version__}; install it again")

# From csrc/python/calls.c.
shortcut: Callable[..., Any] = _module.shortcut
run: Callable[[int, int, int], None] = _module.run
configure: Callable[[int, int], None] = _module.configure
address: Callable[[Array], int] = _module.address

# In the order of cg_type and cg_isa.
TYPES = (
    "bool",
    *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
ISAS = ("portable", "avx2", "avx512", "neon")


@lru_cache
def type_code(dtype: DType) -> int:
    return TYPES.index(dtype.name)


def pointer(record: Any) -> int:
    return int(ffi.cast("uintptr_t", record))
