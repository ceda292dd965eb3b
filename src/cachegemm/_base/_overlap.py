"""Tells whether arrays share memory, with each other or with themselves."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from ._dtypes import Array

# The exact test is exponential at worst. Blocks of one matrix are decided in a few steps; past this
# many (about a millisecond) a copy is the cheaper answer.
_MAX_WORK = 20_000


def span(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """Return the offsets, from an array's first element, of its lowest byte and past its highest.

    Arrays whose spans are apart share nothing. Those whose spans meet may still be disjoint.
    """
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0) + itemsize


def stand_in(address: int, shape: Sequence[int], strides: Sequence[int], itemsize: int) -> Array:
    """Describe memory on a device to `share` and `overlaps_itself`. The array must not be read."""
    interface = {
        "version": 3,
        "data": (address + (1 << 12), True),  # numpy takes an address of 0 for no data
        "typestr": f"|V{itemsize}",
        "shape": tuple(shape),
        "strides": tuple(strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def share(x: Array, y: Array) -> bool:
    """Tell whether two arrays have a byte in common."""
    try:
        return bool(np.shares_memory(x, y, _MAX_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(array: Array) -> bool:
    """Tell whether two elements of `array` share a byte."""
    if array.flags.forc:
        return False
    # With the longest stride first, the spans alone decide each step for a slice of any array.
    strides = array.strides
    array = array.transpose(sorted(range(array.ndim), key=lambda axis: -abs(strides[axis])))
    # Two such elements first differ on some axis, and can be shifted so that one has index 0 there.
    while array.ndim:
        if share(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
