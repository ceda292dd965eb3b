"""Checks the parts of a quantised matrix, or makes them from floats."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np

from .._base import _dtypes, _options
from .._base._dtypes import Array, Kind
from .._base._placement import on_device
from .._base._problem import Operand, Quantised
from .._base._rounding import PEAKS, scale_type
from ._foreign import as_array
from ._labels import axes_of, by_columns
from ._packing import packable
from ._pieces import PIECE_ELEMENTS
from ._vectors import check_packable

_BLOCK = 32  # CG_BLOCK; a group is half of one, or whole ones


def quantised(
    b: Any, trans_b: Any, scale: Any, offset: Any, zero_point: Any, bits: Any, group: Any
) -> Quantised:
    """Check pack's arguments."""
    if offset is not None and zero_point is not None:
        raise ValueError("give offset or zero_point, not both: each says the same in its own way")
    bits, group = bits_and_group(8 if bits is None else bits, group)
    transpose = _options.transposition(trans_b, "trans_b")[0]
    q = _matrix(b, transpose)
    if q.dtype.kind not in "iu":
        raise TypeError(f"b must hold integers where there is a scale, not {q.dtype}; use quantize")
    low = -(1 << bits - 1) if q.dtype.kind == "i" else 0
    high = low + (1 << bits) - 1
    for value in (q.min(initial=0), q.max(initial=0)):
        if not low <= int(value) <= high:
            raise ValueError(
                f"b holds {value}, which does not fit: {bits} bits of {q.dtype} reach from {low} "
                f"to {high}"
            )
    shape, axes = sides_shape(q.shape, group), axes_of(b, transpose)

    def sides(value: Any, name: str) -> Array:
        return _sides(by_columns(value, axes, name, "b", transpose), name, shape, transpose, group)

    scale, offset = sides(scale, "scale"), None if offset is None else sides(offset, "offset")
    if zero_point is not None:
        zeros, middle = sides(zero_point, "zero_point"), 1 << bits - 1
        if q.dtype.kind == "u" and (zeros == middle).all():
            q = q.astype(np.uint8).view(np.int8)  # signed integers need no offsets
            q += np.int8(-middle)
        elif zeros.any():
            with np.errstate(all="ignore"):
                offset = -scale * zeros
    return compact(Quantised(q, scale, offset, bits, group))


def sides_shape(shape: tuple[int, ...], group: int | None) -> tuple[int, int]:
    """Return the shape of the scales, and of the offsets, of a matrix of this shape."""
    return 1 if group is None else -(-shape[0] // group), shape[1]


def compact(parts: Quantised) -> Quantised:
    """Narrow the scales and the offsets to float16, if that holds them all."""
    sides = [x for x in (parts.scale, parts.offset) if x is not None]
    with np.errstate(all="ignore"):
        halves = [x.astype(np.float16) for x in sides]
    if not all(map(np.array_equal, halves, sides)):
        return parts
    return parts._replace(scale=halves[0], offset=None if parts.offset is None else halves[1])


def roundable(b: Any, trans_b: Any, bits: Any, group: Any) -> tuple[Operand, int, int | None]:
    """Check quantize's arguments."""
    bits, group = bits_and_group(bits, group)
    matrix, own = packable(b, trans_b, None)
    if _dtypes.kind(own) != Kind.FLOAT:
        raise TypeError(f"b must hold real floats, not {own}; pack takes integers and a scale")
    return matrix, bits, group


def rounded(w: Array, bits: int, group: int | None) -> Quantised:
    """Round a matrix on the host. The GPU's kernels/quantise.cl takes the same steps."""
    peaks = np.zeros(sides_shape(w.shape, group), np.float32)
    with np.errstate(all="ignore"):
        for groups, _, columns, values in _parts(w, group):
            low, high = values.min(1), values.max(1)
            peaks[groups, columns] = np.where(-low > high, low, high)
        scale = np.zeros(peaks.shape, scale_type(peaks, bits))
        q = np.empty_like(w, np.int8)
        for groups, rows, columns, values in _parts(w, group):
            best = _best_scales(values, peaks[groups, columns], bits, scale.dtype)
            scale[groups, columns] = best
            q[rows, columns] = _nearest(values, best, bits).reshape(-1, values.shape[2])
    return Quantised(q, scale, None, bits, group)


def bits_and_group(bits: Any, group: Any) -> tuple[int, int | None]:
    if _options.whole_number(bits, "bits") not in PEAKS:
        raise ValueError(f"bits must be 4 or 8, not {bits}")
    if group is None:
        return int(bits), None
    rows = _options.whole_number(group, "group")
    if not 0 < rows < 2**62 or (rows % _BLOCK and rows != _BLOCK // 2):
        raise ValueError(
            f"group must be {_BLOCK // 2}, a positive multiple of {_BLOCK}, or None for whole "
            f"columns, not {group}"
        )
    return int(bits), int(group)


def _on_host(value: Any, argument: str) -> Array:
    values = as_array(value, argument)
    if not isinstance(values, np.ndarray):
        advice = "use .get() or .cpu()" if on_device(values) else "use numpy.asarray"
        raise TypeError(f"{argument} must be an array on the host; {advice}")
    return values


def _matrix(b: Any, transpose: bool) -> Array:
    values = _on_host(b, "b")
    check_packable(values)
    return values.T if transpose else values


def _sides(
    value: Any, argument: str, shape: tuple[int, int], transpose: bool, group: int | None
) -> Array:
    values = _on_host(value, argument)
    if _dtypes.kind(_dtypes.supported(values.dtype, argument)) not in (Kind.INTEGER, Kind.FLOAT):
        raise TypeError(f"{argument} must hold real numbers, not {values.dtype}")
    wanted = shape[::-1] if transpose else shape
    if transpose and wanted == (*values.shape, 1):  # one for each of a layer's outputs
        values = values[:, None]
    try:
        values = np.broadcast_to(values, wanted)
    except ValueError:
        raise ValueError(
            f"{argument} has shape {values.shape}, but b with group={group} needs {wanted}, "
            "or a shape that broadcasts to that"
        ) from None
    return (values.T if transpose else values).astype(np.float32)


def _parts(w: Array, group: int | None) -> Iterator[tuple[slice, slice, slice, Array]]:
    """Cover w with whole groups: their place among the scales and in w, and their float32 values.

    Those have the axes group, row and column.
    """
    k, n = w.shape
    group = min(group or k, k) or 1
    width = min(max(PIECE_ELEMENTS // group, 1), n, 256) or 1
    height = max(PIECE_ELEMENTS // (width * group), 1) * group
    edges = sorted({*range(0, k, height), k - k % group, k})
    for (top, end), left in product(pairwise(edges), range(0, n, width)):
        rows, columns = slice(top, end), slice(left, left + width)
        values = w[rows, columns].astype(np.float32, order="C")
        values = values.reshape(-1, min(group, end - top), values.shape[1])
        yield slice(top // group, top // group + len(values)), rows, columns, values


def _nearest(values: Array, scales: Array, bits: int) -> Array:
    q: Array = values / np.where(scales == 0, 1, scales)[:, None]
    return np.clip(np.rint(q, out=q), -(1 << bits - 1), (1 << bits - 1) - 1, out=q)


def _best_scales(values: Array, peaks: Array, bits: int, dtype: Any) -> Array:
    best, least = np.zeros_like(peaks), np.full_like(peaks, np.inf)
    for integer in PEAKS[bits]:
        scales = (peaks / np.float32(integer)).astype(dtype).astype(np.float32)
        errors = _nearest(values, scales, bits)
        errors *= scales[:, None]
        errors -= values
        errors /= peaks[:, None]  # so that the squares neither overflow nor vanish
        total = np.square(errors, out=errors).sum(1)
        best, least = np.where(total < least, scales, best), np.fmin(total, least)
    return best
