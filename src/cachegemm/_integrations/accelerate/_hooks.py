"""Finds out which hooks hold in this numpy, and switches them on and off."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..._backends import cpu
from ..._base import _options
from ..._base._dtypes import Array, DType
from ..._base._problem import Mode
from ..._machine import _native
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
_EINSUM_KEYWORDS = {"out", "dtype", "order", "casting"}
_EINSUM_OUTS = (type(None), np.ndarray, np.memmap)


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


def _stays_in_range(operands: list[Array]) -> bool:
    """Tell whether no order of multiplying these can overflow, underflow or meet an infinity."""
    dtype = np.result_type(*operands)
    if dtype.kind not in "fc":
        return True
    limits, highest, lowest = np.finfo(np.promote_types(dtype, np.float32)), 0.0, 0.0
    for operand in operands:
        sizes = np.abs(operand, dtype=limits.dtype if operand.dtype.kind != "c" else None)
        highest += np.log2(float(sizes.max(initial=1)) * max(sizes.size, 1))
        lowest += np.log2(float(sizes.min(initial=1, where=sizes > 0)))
    return bool(highest < limits.maxexp - 1 and lowest > limits.minexp)


def _einsum(mode: Mode, /, *arguments: Any, **keywords: Any) -> Any:
    """Stand in for c_einsum, which knows fewer keywords than ours, and never warns.

    Overrides have had their turn, so from here on every operand counts as a plain array.
    """
    from ..._ops.einsum import einsum

    if keywords.keys() - _EINSUM_KEYWORDS or type(keywords.get("out")) not in _EINSUM_OUTS:
        return _core.c_einsum(*arguments, **keywords)
    plain = list(arguments)
    operands = slice(1, None) if isinstance(plain[0], str | bytes) else slice(0, -1, 2)
    plain[operands] = map(np.asarray, plain[operands])
    keywords.setdefault("order", "K")
    with np.errstate(all="ignore"):
        in_steps = len(plain[operands]) > 2 and mode != "reproducible"
        if in_steps and not _stays_in_range(plain[operands]):
            return _core.c_einsum(*arguments, **keywords)
        return einsum(*plain, **keywords, mode=mode)


@cache  # which keeps each alive for the C side
def _einsum_in(mode: Mode) -> Callable[..., Any]:
    return partial(_einsum, mode)


_trials: list[str] = []


def _trial_einsum(*operands: Any, **keywords: Any) -> Any:
    """Spare the trial the import of the contractions. Another thread's call may come here too."""
    _trials.append("einsum")
    return _core.c_einsum(*operands, **keywords)


@cache
def _stand_ins(dtype: DType, overflow: int, underflow: int, invalid: int) -> tuple[Array, Array]:
    """Return two diagonal matrices whose product has these floating-point errors."""
    largest, smallest = np.finfo(dtype).max, np.finfo(dtype).smallest_normal
    terms = [(smallest, smallest)] * underflow + [(largest, largest)] * overflow
    terms += [(np.inf, 0)] * invalid + [(0, 0)]
    a, b = (np.diag(np.array(values, dtype)) for values in zip(*terms, strict=True))
    return a, b


def _configure(mode: Mode | None, everything: bool, einsum: Callable[..., Any]) -> None:
    blas = _blas.calm() if mode else _blas.UNKNOWN
    code, machine = _options.MODES.index(mode or "standard"), _native.pointer(cpu.machine())
    _native.set_acceleration(bool(mode), code, everything, *blas, machine, einsum, _stand_ins)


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


_holding: list[Hook] | None = None


def try_out() -> None:
    """Try each hook on a small product, the first time, and name those that do not hold."""
    global _holding
    if _holding is not None:
        return
    candidates = _candidates()
    _configure("standard", True, _trial_einsum)
    try:
        failed = [name for name, hook in candidates.items() if not _holds(hook)]
    finally:
        _configure(None, False, _trial_einsum)
    _holding = [hook for name, hook in candidates.items() if name not in failed]
    if failed:
        message = f"cachegemm cannot reach {', '.join(failed)} in numpy {np.__version__}"
        warnings.warn(f"{message}; numpy runs those products", RuntimeWarning, stacklevel=3)


def switch(mode: Mode | None, *, everything: bool = False) -> None:
    """Put the hooks in, or with None take them out. `everything` is for tests and benchmarks."""
    _configure(mode, everything or mode == "reproducible", _einsum_in(mode or "standard"))
    for hook in _holding or ():
        hook.switch(bool(mode))


def start_tally(entries: dict[Any, Any], store: Callable[[], float] | None) -> None:
    """Count every product in `entries` from now on, as csrc/python/accelerate/tally.c says."""
    packages = (np, sys.modules["cachegemm"])
    hidden = tuple(os.path.join(folder, "") for x in packages for folder in x.__path__)
    _native.start_tally(entries, hidden, store)
