"""Finds host arrays that share memory with `out`, and replaces them with copies."""

from __future__ import annotations

import numpy as np

from ._dtypes import Array
from ._problem import Operand, Problem

# The exact test is exponential at worst. Blocks of one matrix are decided in a few steps; past this
# many (about a millisecond) a copy is the cheaper answer.
_MAX_WORK = 20_000


def _share(x: Array, y: Array) -> bool:
    try:
        return bool(np.shares_memory(x, y, _MAX_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _axes_nest(array: Array) -> bool:
    """Tell whether each axis steps over all that the finer ones span, as in any slice."""
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return False
        span += stride * (size - 1)
    return True


def overlaps_itself(array: Array) -> bool:
    """Tell whether two elements of `array` share a byte."""
    if array.flags.forc or _axes_nest(array):
        return False
    # Two such elements first differ on some axis, and can be shifted so that one has index 0 there.
    while array.ndim:
        if _share(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def _separate(operand: Operand, out: Array) -> Operand:
    if not (isinstance(operand.source, np.ndarray) and _share(operand.source, out)):
        return operand
    distinct = tuple(slice(None) if stride else slice(1) for stride in operand.strides)
    copy = operand.view()[distinct].copy(order="K")
    strides = tuple(
        new if old else 0 for old, new in zip(operand.strides, copy.strides, strict=True)
    )
    return operand._replace(source=copy, strides=strides)


def without_aliases(problem: Problem) -> Problem:
    """Return the same product, with no host input that writing `out` would change."""
    if problem.out is None or not isinstance(problem.out.source, np.ndarray):
        return problem
    out = problem.out.source
    a, b = _separate(problem.a, out), _separate(problem.b, out)
    bias = problem.bias and _separate(problem.bias, out)
    if a is problem.a and b is problem.b and bias is problem.bias:
        return problem
    return problem._replace(a=a, b=b, bias=bias)
