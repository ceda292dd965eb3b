"""Finds out which hooks hold in this numpy, and switches them on and off."""

from __future__ import annotations

import ctypes
import sys
import warnings
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..._backends import cpu
from ..._base import _options
from ..._base._dtypes import Array
from ..._base._problem import Mode
from ..._machine import _native
from ..._ops import einsum
from ..._ops.einsum._network import numbered
from . import _blas

_IS_NUMPY_1 = np.__version__.startswith("1.")
_core: Any = sys.modules.get(f"numpy.{'core' if _IS_NUMPY_1 else '_core'}._multiarray_umath")

# The loops take these for granted.
_SIGNATURES = {
    "matmul": "(n?,k),(k,m?)->(n?,m?)",
    "matvec": "(m,n),(n)->(m)",
    "vecmat": "(n),(n,m)->(m)",
    "vecdot": "(n),(n)->()",
}
# In the order of csrc/python/accelerate/dispatch.c. The hooks at their entries only save time:
# without them, the same products are reached further on.
ENTERED = "matmul", "dot", "einsum", "tensordot"


class Hook(NamedTuple):
    switch: Callable[[bool], bool]  # tells whether it could
    trial: Callable[[Array, Array], Any]  # multiplies a matrix of one row by a vector


def _switch_ufunc(name: str, on: bool) -> bool:
    ufunc = getattr(_core, name)
    return ufunc.signature == _SIGNATURES[name] and _native.hook_ufunc(ufunc, name, on)


def _ufunc(name: str) -> Hook:
    def trial(a: Array, x: Array) -> Any:
        return getattr(_core, name)(*((x, a.T) if name == "vecmat" else (a, x)))

    return Hook(partial(_switch_ufunc, name), trial)


def _function(name: str, *first: str) -> Hook:
    return Hook(
        partial(_native.hook_method, _core, name), lambda a, x: getattr(_core, name)(*first, a, x)
    )


def _candidates() -> dict[str, Hook]:
    return {
        **{name: _ufunc(name) for name in _SIGNATURES if hasattr(np, name)},  # some came with 2.2
        **{name: _function(name) for name in ("dot", "inner", "vdot")},
        "ndarray.dot": Hook(partial(_native.hook_method, np.ndarray, "dot"), np.ndarray.dot),
        "einsum": _function("c_einsum", "ij,j"),
    }


@cache
def _entry_of(name: str) -> int:
    """Return the address of the pointer by which Python calls one of numpy's functions."""
    function = _core.matmul if name == "matmul" else getattr(einsum._originals, name)
    if type(function).__name__ not in ("ufunc", "_ArrayFunctionDispatcher"):
        raise TypeError(name)
    find = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
        ("PyVectorcall_Function", ctypes.pythonapi)
    )
    width = ctypes.sizeof(ctypes.c_void_p)
    fields = (ctypes.c_size_t * (type(function).__basicsize__ // width)).from_address(id(function))
    return id(function) + width * list(fields).index(find(function))


def _entry(name: str) -> Hook:
    def trial(a: Array, x: Array) -> Any:
        arguments = {"einsum": ("ij,j", a, x), "tensordot": (a, x, 1)}.get(name, (a, x))
        return getattr(np, name)(*arguments)

    return Hook(lambda on: _native.hook_entry(ENTERED.index(name), _entry_of(name), on), trial)


@lru_cache(maxsize=8)
def _heeds_underflow_under(_settings: object) -> bool:
    return np.geterr()["under"] != "ignore"


def _heeds_underflow() -> bool:
    """`numpy.geterr` is slow, but since numpy 2 each of its settings is an object of its own."""
    settings = getattr(_core, "_extobj_contextvar", None)
    return settings is None or _heeds_underflow_under(settings.get())


def _configure(mode: Mode | None, everything: bool) -> None:
    blas = _blas.numpys() if mode else _blas.UNKNOWN
    code, machine = _options.MODES.index(mode or "standard"), _native.pointer(cpu.machine())
    functions = partial(einsum.as_one_loop, mode or "standard"), numbered, _heeds_underflow
    _native.set_acceleration(bool(mode), code, everything, *blas, machine, *functions)


def _holds(hook: Hook) -> bool:
    before = cpu.products()
    try:
        if not hook.switch(True):
            return False
        try:
            result = hook.trial(np.array([[1.0, 2, 3]]), np.array([4.0, 5, 6]))
        finally:
            hook.switch(False)
    except (AttributeError, TypeError, ValueError):  # numpy has moved or changed the function
        return False
    return cpu.products() > before and np.ravel(result).tolist() == [32]


@cache
def _tried() -> tuple[list[Hook], list[str]]:
    """Try each hook on a small product. Return those that hold, and the names of the others."""
    candidates = _candidates()
    _configure("standard", True)
    try:
        failed = [name for name, hook in candidates.items() if not _holds(hook)]
        entries = [_entry(name) for name in ENTERED if name not in failed]
        entries = list(filter(_holds, entries))
    finally:
        _configure(None, False)
    return [hook for name, hook in candidates.items() if name not in failed] + entries, failed


def check(mode: Mode) -> None:
    """Name the hooks that do not hold: in an error if the mode promises bits, else once."""
    is_first = not _tried.cache_info().currsize
    if failed := _tried()[1]:
        message = f"cachegemm cannot reach {', '.join(failed)} in numpy {np.__version__}"
        if _options.promises_bits(mode):
            raise RuntimeError(f'{message}, so it cannot give the bits of mode "{mode}"')
        if is_first:
            warnings.warn(f"{message}; numpy runs those products", RuntimeWarning, stacklevel=3)


def switch(mode: Mode | None, *, everything: bool = False) -> None:
    """Put the hooks in, or with None take them out. `everything` is for tests and benchmarks."""
    promised = _options.promises_bits(mode)
    cpu.promise_mode(mode if promised else None)
    _configure(mode, everything or promised)
    for hook in _tried()[0]:
        hook.switch(bool(mode))
