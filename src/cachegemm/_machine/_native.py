"""Names the compiled module's entry points, and hands arrays and functions to them."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper, wraps
from typing import Any, TypeVar, cast

from .._base._compiled import ffi as ffi
from .._base._compiled import lib as lib
from .._base._compiled import module as _module
from .._base._dtypes import TYPES as TYPES
from .._base._dtypes import Array
from .._base._dtypes import sum_and_scale as sum_and_scale
from .._base._dtypes import type_code as type_code
from .._base._packed import PackedBase
from .._base._tracing import outside_compiler

_Function = TypeVar("_Function", bound=Callable[..., Any])
_FRONTS = ("gemm", "matmul", "dot", "tensordot", "einsum")  # as in csrc/python/front.c

# From csrc/python/calls.c.
run: Callable[[int, int, int], None] = _module.run
run_search: Callable[[int, int], None] = _module.run_search
address: Callable[[Array], int] = _module.address
# From csrc/python/distances.c.
plain_distances: Callable[..., Array | None] = _module.plain_distances
run_distances: Callable[..., None] = _module.run_distances
# From csrc/python/contract.c.
signature: Callable[..., bytes | None] = _module.signature
may_share: Callable[..., bool] = _module.may_share
# From csrc/python/einsum.
plan_steps: Callable[..., tuple[list[tuple[list[int], int]], list[int]] | None] = _module.plan_steps
weigh_steps: Callable[..., tuple[bool, int]] = _module.weigh_steps
compute_steps: Callable[..., bool] = _module.compute_steps
set_up_einsum: Callable[[Callable[[], tuple[Any, Any]]], None] = _module.set_up_einsum
# From csrc/python/torch.
TORCH_THREADS: str = _module.CG_TORCH_THREADS
set_up_layers: Callable[[type, type, int], None] = _module.set_up_layers
run_layer: Callable[[Any, Any, Any, int | None], Any] = _module.run_layer

# From csrc/python/accelerate.
set_acceleration: Callable[..., None] = _module.set_acceleration
hook_method: Callable[[Any, str, bool], bool] = _module.hook_method
hook_ufunc: Callable[[Any, str, bool], bool] = _module.hook_ufunc
hook_entry: Callable[[int, int, bool], bool] = _module.hook_entry
open_ledger: Callable[[int], None] = _module.open_ledger
reproducible_matmul: Callable[[], Any] = _module.reproducible_matmul
find_torch: Callable[..., bool] = _module.find_torch
hook_torch: Callable[..., bool] = _module.hook_torch
find_cublas: Callable[..., bool] = _module.find_cublas
hook_cublas: Callable[[bool], None] = _module.hook_cublas
scipy_hook: Callable[[Any, int, str], Any] = _module.scipy_hook
find_scipys_blas: Callable[[int, int], bool] = _module.find_scipys_blas
hook_scipys_blas: Callable[[bool, bool, int], None] = _module.hook_scipys_blas
takes_search: Callable[[int, int, int, int], bool] = _module.takes_search
call_timed: Callable[..., Any] = _module.call_timed
tally: Callable[[str, tuple[Any, ...], float], None] = _module.tally
start_tally: Callable[..., None] = _module.start_tally


def configure(machine: int, mode: int) -> None:
    """Give the shortcut the address of a cg_machine, or 0 to turn it off, and the default mode."""
    _module.configure(machine, mode, PackedBase)


def with_shortcut(function: _Function) -> _Function:
    """Decorate one of `_FRONTS`, so that plain calls reach the core without running any Python.

    The whole call runs as under `in_default_float_mode`.
    """
    front = _module.front(outside_compiler(function), _FRONTS.index(function.__name__))
    return cast(_Function, update_wrapper(front, function))


def on_torchs_threads(gemm: _Function, address: int) -> _Function:
    """Return a gemm that runs on torch's OpenMP threads, given the address of a function there."""
    function = outside_compiler(vars(gemm)["__wrapped__"])
    return cast(_Function, _module.front(function, _FRONTS.index("gemm"), address))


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
