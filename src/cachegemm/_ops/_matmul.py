"""`matmul`, which stands in for numpy's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks
from .._base import _dtypes, _options
from .._base._packed import PackedBase, plain, unwrap
from .._base._problem import Problem
from .._checks import Call
from .._machine import _native
from ._gemm import multiply

if TYPE_CHECKING:
    pass


_numpy_matmul = np.matmul  # kept, so that `numpy.matmul = cachegemm.matmul` does not recurse


@_native.with_shortcut(like_numpy=True)
def matmul(a: Any, b: Any, /, out: Any = None, **numpy_keywords: Any) -> Any:
    """Stand in for `numpy.matmul`, with its shapes, types and errors.

    Arrays of built-in numeric types, with at most an `out` of the natural shape and type, run on
    cachegemm's kernels. Everything else goes to numpy.
    """
    if not numpy_keywords:
        problem = _matmul_problem(a, b, out)
        if problem is not None:
            return multiply(problem, Call(a, b, out))
    if out is not None:
        numpy_keywords["out"] = out
    return _numpy_matmul(plain(a), plain(b), **numpy_keywords)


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
