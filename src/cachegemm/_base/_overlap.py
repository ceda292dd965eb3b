"""Tells whether arrays share memory."""

from __future__ import annotations

import numpy as np

from ._dtypes import Array

# The exact test is exponential at worst. Blocks of one matrix are decided in a few steps; past this
# many (about a millisecond) a copy is the cheaper answer.
_MAX_WORK = 20_000


def share(x: Array, y: Array) -> bool:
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
        if share(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
