"""`matmul`, which stands in for numpy's."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import numpy as np

from .. import _checks
from .._backends import cpu
from .._base import _dtypes, _options
from .._base._float_errors import quietly
from .._base._packed import PackedBase, plain, unwrap
from .._base._placement import is_device_array
from .._base._problem import Problem
from .._checks import Call
from .._machine import _native
from ._gemm import like_numpy, multiply
from .einsum._converting import check_not_traced, is_cupys

_numpy_matmul = np.matmul  # kept, so that `numpy.matmul = cachegemm.matmul` does not recurse
_USUAL = np.ndarray.__array_ufunc__


@_native.with_shortcut
def matmul(a: Any, b: Any, /, out: Any = None, **numpy_keywords: Any) -> Any:
    """Stand in for `numpy.matmul`, with its shapes, types and errors.

    Arrays of built-in numeric types, with at most an `out` of the natural shape and type, run on
    cachegemm's kernels. Everything else goes to numpy, but where the default mode promises bits it
    runs on the kernels too, or is refused. Device arrays are multiplied where they are.
    """
    if is_device_array(a) or is_device_array(b) or is_device_array(out):
        try:
            return _on_device(a, b, out, numpy_keywords)
        except (TypeError, ValueError):
            if _options.promises_bits(_options.default_mode()) or not is_cupys(a, b, out):
                raise
    elif not numpy_keywords:
        problem = _matmul_problem(a, b, out)
        if problem is not None:
            return multiply(problem, Call(a, b, out))
    for value in a, b:
        check_not_traced(value)
    if out is not None:
        numpy_keywords["out"] = out
    function = _reproducibly if _options.promises_bits(_options.default_mode()) else _numpy_matmul
    return function(plain(a), plain(b), **numpy_keywords)


def _on_device(a: Any, b: Any, out: Any, keywords: dict[str, Any]) -> Any:
    if keywords:
        raise TypeError(f"matmul takes no {min(keywords)} for device arrays; gemm takes a dtype")
    a, b = (x if hasattr(x, "dtype") else np.asarray(x) for x in (a, b))
    return like_numpy(a, b, out)


@cache
def _ufunc() -> Any:
    return _native.reproducible_matmul()


def _reproducibly(a: Any, b: Any, /, **keywords: Any) -> Any:
    """Let numpy read the arguments, for a ufunc whose loops are ours."""
    out, mode = keywords.get("out"), _options.default_mode()
    for value in (a, b, *(out if isinstance(out, tuple) else [out])):
        if getattr(type(value), "__array_ufunc__", _USUAL) is not _USUAL:
            raise _options.ignored_by(value, f'mode "{mode}"')
    cpu.machine()
    try:
        return quietly(partial(_ufunc(), a, b, **keywords))
    except TypeError as error:
        if any(np.asarray(x).dtype == object for x in (a, b)) and "dtype" not in keywords:
            return _numpy_matmul(
                a, b, **keywords
            )  # Python's own arithmetic, of which no mode speaks
        raise TypeError(f'mode "{mode}" cannot serve this call: {error}') from None


def _matmul_problem(a: Any, b: Any, out: Any) -> Problem | None:
    """Return the product if the kernels can stand in for numpy, which reports any fault itself."""
    arrays = (a, b) if out is None else (a, b, out)
    if not all(
        (type(x) in (np.ndarray, np.memmap) or isinstance(x, PackedBase))
        and x.dtype.kind in "biufc"
        for x in arrays
    ):
        return None
    mode = _options.default_mode()
    try:
        types = _dtypes.resolve_like_numpy(a.dtype.char, b.dtype.char)
        if out is not None and out.dtype != types.result:
            return None
        return _checks.build(Call(a, unwrap(b), out, mode=mode), types)
    except (TypeError, ValueError):
        return None
