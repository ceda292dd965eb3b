"""Finds out which hooks hold in this numpy, and switches them on and off."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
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
# It only saves time: without it, the same products are reached in the loop.
_SHORTCUT = "the entry of matmul"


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
        _SHORTCUT: Hook(partial(_native.hook_matmul, _core.matmul), _core.matmul),
        "ndarray.dot": Hook(partial(_native.hook_method, np.ndarray, "dot"), np.ndarray.dot),
        "einsum": _function("c_einsum", "ij,j"),
    }


_trials: list[str] = []


def _trial_einsum(*operands: Any, **keywords: Any) -> Any:
    """Spare the trial the import of the contractions. Another thread's call may come here too."""
    _trials.append("einsum")
    return _core.c_einsum(*operands, **keywords)


def _configure(mode: Mode | None, everything: bool, function: Callable[..., Any]) -> None:
    blas = _blas.numpys() if mode else _blas.UNKNOWN
    code, machine = _options.MODES.index(mode or "standard"), _native.pointer(cpu.machine())
    _native.set_acceleration(bool(mode), code, everything, *blas, machine, function, numbered)


def _holds(hook: Hook) -> bool:
    before = cpu.products() + len(_trials)
    try:
        if not hook.switch(True):
            return False
        try:
            result = hook.trial(np.array([[1.0, 2, 3]]), np.array([4.0, 5, 6]))
        finally:
            hook.switch(False)
    except (AttributeError, TypeError):  # numpy has moved or changed the function
        return False
    return cpu.products() + len(_trials) > before and np.ravel(result).tolist() == [32]


@cache
def _tried() -> tuple[list[Hook], list[str]]:
    """Try each hook on a small product. Return those that hold, and the names of the others."""
    candidates = _candidates()
    _configure("standard", True, _trial_einsum)
    try:
        failed = [name for name, hook in candidates.items() if not _holds(hook)]
    finally:
        _configure(None, False, _trial_einsum)
    holding = [hook for name, hook in candidates.items() if name not in failed]
    return holding, [name for name in failed if name != _SHORTCUT]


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
    _configure(mode, everything or promised, partial(einsum.as_one_loop, mode or "standard"))
    for hook in _tried()[0]:
        hook.switch(bool(mode))
