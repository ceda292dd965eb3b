"""Arrays whose rows are aligned, and spaced so that a column spreads over all cache sets."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from .. import _checks
from .._backends import cpu
from .._base import _dtypes, _options
from .._base._dtypes import Array
from .._base._tracing import outside_compiler
from .._machine import _native
from .._machine._caches import cache_info

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


@outside_compiler
def leading_dimension(n: SupportsIndex, dtype: DTypeLike) -> int:
    """Return the distance, in elements, at which to space rows of `n` elements on this machine.

    A row takes the smallest odd number of cache lines that holds it and shares no factor with the
    number of sets of L1 or L2. Rows under 256 bytes stay dense.
    """
    count, itemsize = _options.whole_number(n, "n"), _dtypes.named(dtype).itemsize
    if not 0 <= count * itemsize < 2**62:
        raise ValueError(f"n must be at least 0, and a row under 2**62 bytes, but n is {count}")
    return cpu.padded_bytes(count * itemsize) // itemsize


@outside_compiler
def _allocate(allocator: Any, shape: Any, dtype: Any, order: Any) -> Array:
    sizes = [
        _options.whole_number(size, "shape") for size in (shape if np.iterable(shape) else [shape])
    ]
    if any(size < 0 for size in sizes):
        raise ValueError(f"shape must not be negative, but is {shape}")
    if _options.choice(order, ("C", "F"), "order") == "F":
        return _allocate(allocator, sizes[::-1], dtype, "C").T
    element = _dtypes.named(dtype)
    *rows, columns = sizes or [1]
    spacing = leading_dimension(columns, element)
    nbytes, line = math.prod(rows) * spacing * element.itemsize, cache_info().l1.line
    if nbytes >= 2**62:
        raise ValueError(f"shape {shape} is too large for an array of {element}")
    memory: Array = allocator(nbytes + line, np.uint8)
    start = -cpu.address(memory) % line
    padded = memory[start : start + nbytes].view(element).reshape(*rows, spacing)
    return padded[..., :columns] if sizes else padded.reshape(())


def empty(
    shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike = float, order: str = "C"
) -> Array:
    """Like `numpy.empty`, with rows (columns, in order "F") spaced by `leading_dimension`.

    The array is not contiguous, and its strides depend on the machine.
    """
    return _allocate(np.empty, shape, dtype, order)


def zeros(
    shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike = float, order: str = "C"
) -> Array:
    """Like `empty`, filled with zeros."""
    return _allocate(np.zeros, shape, dtype, order)


@_native.in_default_float_mode
def pad(a: ArrayLike) -> Array:
    """Copy `a` into an array from `empty`. Fortran order is kept."""
    source = _checks.as_array(a, "a")
    if not isinstance(source, np.ndarray):
        raise TypeError("a lives on a device, but pad takes host arrays; use a.get() or a.cpu()")
    by_columns = source.ndim > 1 and source.strides[0] == source.itemsize != source.strides[-1]
    dtype = _dtypes.supported(source.dtype, "a")
    padded = empty(source.shape, dtype, "F" if by_columns else "C")
    padded[...] = source
    return padded
