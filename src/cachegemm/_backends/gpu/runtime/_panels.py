"""Converts quantised weights to the panels that a device holds, and back.

kernels/weights.cl describes the layout. Here a stack of panels is a 2-D array of bytes.
"""

from __future__ import annotations

import numpy as np

from ...._base._dtypes import Array
from ..plan._coding import BRICK_DEPTH, PANEL_COLUMNS, Coding

# A matrix has the axes brick, block, octet, pair of terms, term; panel, pair of columns, column.
# This is their order in memory. With 4 bits, the last has the two halves of a byte.
_ORDERS = {4: (5, 0, 6, 2, 1, 7, 4, 3), 8: (5, 0, 1, 6, 2, 7, 3, 4)}
# For each half type, the least and the greatest that a column's largest weight may be. Between
# them no weight overflows, and none loses more by underflow than that one may by rounding.
_HALF_RANGES = {"float16": (2.0**-14, 65504.0), "bfloat16": (2.0**-126, 3.38e38)}


def halves_for(bits: int, zero: int, scale: Array, offset: Array | None) -> tuple[str, ...]:
    """Name the half types to which such weights can be rounded."""
    with np.errstate(all="ignore"):
        reach = np.abs(scale, dtype=np.float32) * np.float32(zero or (1 << bits) - 1)
        if offset is not None:
            reach += np.abs(offset)
        largest = reach.max(0, initial=0)
        return tuple(
            name
            for name, (low, high) in _HALF_RANGES.items()
            if ((largest == 0) | ((largest >= low) & (largest <= high))).all()
        )


def _axes(depth: int, panels: int) -> tuple[int, ...]:
    return depth // BRICK_DEPTH, 2, 4, 4, 2, panels, PANEL_COLUMNS // 2, 2


def _sides_in(panels: Array, coding: Coding, k: int) -> Array:
    """See the sides by kind, group, panel and column."""
    groups = coding.groups(k)
    own = panels[:, -groups * PANEL_COLUMNS * coding.sides_bytes :].view(coding.sides)
    sides: Array = own.reshape(len(panels), groups, PANEL_COLUMNS, -1)[:, ::-1]
    return sides.transpose(3, 1, 0, 2)


def laid_out(coding: Coding, q: Array, sides: list[Array]) -> Array:
    (k, n), count = q.shape, -(-q.shape[1] // PANEL_COLUMNS)
    stored = np.zeros((coding.depth(k), count * PANEL_COLUMNS), np.uint8)
    np.copyto(stored[:k, :n], q, casting="unsafe")
    stored += np.uint8(coding.zero)
    stored = stored.reshape(_axes(len(stored), count))
    if coding.bits == 4:
        stored = stored[:, :, :, ::2] | stored[:, :, :, 1::2] << 4
    integers = stored.transpose(_ORDERS[coding.bits]).reshape(count, -1)
    panels = np.zeros((count, coding.pitch(k) * PANEL_COLUMNS * coding.bits // 8), np.uint8)
    panels[:, : integers.shape[1]] = integers
    for room, given in zip(_sides_in(panels, coding, k), sides, strict=True):
        whole = np.pad(given, ((0, 0), (0, -n % PANEL_COLUMNS)))
        room[: len(given)] = whole.reshape(len(given), count, PANEL_COLUMNS)
    return panels


def taken_apart(coding: Coding, panels: Array, k: int) -> tuple[Array, Array]:
    """Return the integers and the stacked sides, both with their padding."""
    depth, order = coding.depth(k), _ORDERS[coding.bits]
    integers = panels[:, : depth * PANEL_COLUMNS * coding.bits // 8]
    if coding.bits == 4:
        integers = np.stack([integers & 15, integers >> 4], -1)
    axes = _axes(depth, len(panels))
    stored = integers.reshape([axes[i] for i in order]).transpose(np.argsort(order))
    q = stored.reshape(depth, -1) - np.uint8(coding.zero)
    sides = _sides_in(panels, coding, k)
    return q.view(np.int8 if coding.zero else np.uint8), sides.reshape(*sides.shape[:2], -1)


def weights(coding: Coding, q: Array, sides: Array) -> Array:
    """Return the float32 values of what `taken_apart` gives, each rounded once, as by an FMA."""
    groups = np.arange(len(q)) // (coding.group or len(q))
    with np.errstate(all="ignore"):
        if not coding.has_offsets:
            return np.asarray(sides[0].astype(np.float32)[groups] * q + np.float32(0))
        scale, offset = sides.astype(np.float64)[:, groups]
        product = scale * q  # exact
        total = product + offset
        share = total - product
        error = (product - (total - share)) + (offset - share)
        # Of the two numbers around an inexact sum, the odd one rounds to float32 as the sum does.
        moves = (error != 0) & np.isfinite(total) & (total.view(np.int64) & 1 == 0)
        total[moves] = np.nextafter(total[moves], np.copysign(np.inf, error[moves]))
        return np.asarray(total.astype(np.float32))
