"""Loads the compiled module, and names its enumerations."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, update_wrapper, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

import numpy as np

from .._base import _dtypes
from .._base._dtypes import Array, DType, Kind, Types
from .._base._packed import PackedBase
from .._base._tracing import outside_compiler

_Function = TypeVar("_Function", bound=Callable[..., Any])

_module = import_module("cachegemm._cachegemm_core")
ffi: Any = _module.ffi
lib: Any = _module.lib
if not lib.cg_add_python_calls(ffi.cast("void *", id(_module))):
    raise ImportError(f"cachegemm was not built for numpy {np.__version__}; install it again")

# From csrc/python/calls.c.
run: Callable[[int, int, int], None] = _module.run
run_search: Callable[[int, int], None] = _module.run_search
address: Callable[[Array], int] = _module.address
# From csrc/python/contract.c.
signature: Callable[..., bytes | None] = _module.signature
may_share: Callable[..., bool] = _module.may_share
run_on: Callable[[int, Array, Array, Array], None] = _module.run_on

# From csrc/python/accelerate.
set_acceleration: Callable[..., None] = _module.set_acceleration
hook_method: Callable[[Any, str, bool], bool] = _module.hook_method
hook_ufunc: Callable[[Any, str, bool], bool] = _module.hook_ufunc
start_tally: Callable[..., None] = _module.start_tally

# In the order of cg_type.
TYPES = (
    "bool",
    *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


@lru_cache
def type_code(dtype: DType) -> int:
    return TYPES.index(dtype.name)


def sum_and_scale(types: Types) -> tuple[int, int]:
    """For a bool result the core counts true products, and compares with zero at the end."""
    if types.sum.kind == "b":
        return lib.CG_I32, lib.CG_I32
    return type_code(types.sum), type_code(types.scale)


def _shortcut_types(
    a: DType, b: DType, out: DType | None, bias: DType | None, dtype: Any, like_numpy: int
) -> tuple[Any, ...]:
    """Return the fields of a cg_answer; the first is None to refuse the shortcut."""
    refusal = (None, 0, 0, 0, 0, 0, 0)
    given = (x for x in (a, b, out, bias) if x is not None)
    if not all(
        x.isnative and x.name in TYPES and (x.kind in "biufc" or not like_numpy) for x in given
    ):
        return refusal
    try:
        types = (
            _dtypes.resolve_like_numpy(a.char, b.char)
            if like_numpy
            else _dtypes.resolve_for_call(a, b, out, dtype)
        )
    except TypeError:
        return refusal
    if out is not None and out != types.result:
        return refusal
    if bias is not None and not Kind.BOOL < _dtypes.kind(bias) <= _dtypes.kind(types.result):
        return refusal
    operands = (a, b, types.result, types.scale if bias is None else bias)
    return types.result, *map(type_code, operands), *sum_and_scale(types)


def configure(machine: int, mode: int) -> None:
    """Give the shortcut the address of a cg_machine, or 0 to turn it off, and the default mode."""
    _module.configure(machine, mode, _shortcut_types, PackedBase)


def with_shortcut(*, like_numpy: bool, is_dot: bool = False) -> Callable[[_Function], _Function]:
    """Decorate gemm, matmul or dot, so that plain calls reach the core without running any Python.

    The whole call runs as under `in_default_float_mode`.
    """

    def decorate(function: _Function) -> _Function:
        front = _module.front(outside_compiler(function), like_numpy, is_dot)
        return cast(_Function, update_wrapper(front, function))

    return decorate


def in_openmp(gemm: _Function, parallel: int) -> _Function:
    """Return a gemm that runs on OpenMP's threads, given the address of `GOMP_parallel`."""
    function = outside_compiler(vars(gemm)["__wrapped__"])
    return cast(_Function, _module.front(function, False, False, parallel))


def in_default_float_mode(function: _Function) -> _Function:
    """Make a function run in IEEE 754's default mode, whatever its caller has switched to.

    Every way into the package that computes with floats has this, and nothing inside needs it.
    Threads that the function starts inherit the mode.
    """

    @outside_compiler
    @wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        return _module.call_in_default_float_mode(function, arguments, keywords)

    return cast(_Function, guarded)


def pointer(record: Any) -> int:
    return int(ffi.cast("uintptr_t", record))


def matrix_fields(
    array: Array, strides: tuple[int, ...], conjugate: bool = False
) -> tuple[Any, ...]:
    """Return the fields of a cg_matrix that has the last two of these strides."""
    data, dtype = ffi.cast("char *", address(array)), array.dtype
    return data, strides[-2], strides[-1], type_code(dtype), not dtype.isnative, conjugate
