"""Lays out a product of wide integers as products of bytes, which tensor cores do far faster.

Each value is written in signed digits to base 256. Digits i of `a` and j of `b` count 256^(i + j)
times, so the pairs on one diagonal i + j = d can share a sum, and those whose weight overflows the
sum's type drop out. With the digits laid along k, `b`'s backwards, a diagonal is one product:

    a's line   | a0 | a1 | a2 | a3 |          diagonal 1 multiplies the first two parts of the one
    b's line   | b3 | b2 | b1 | b0 |          with the last two of the other
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._base._dtypes import DType, Types
from ._schedule import round_up

_INT8, _INT32 = np.dtype(np.int8), np.dtype(np.int32)
BYTES = Types(_INT8, _INT8, _INT32, _INT32, _INT32)
GROUP = 32  # a part's length is a multiple of this, as in kernels/lay.cl
# Diagonals 0 to 3 of a 64-bit sum may not wrap. They have up to 4 k terms, of up to 2**14 each.
LONGEST_K = 1 << 14


class Diagonal(NamedTuple):
    a_start: int  # along k, as are the others
    b_start: int
    length: int


def count(own: DType, total: DType) -> int:
    """Count an operand's digits. A carry may need one more than it has bytes."""
    return 1 if own.name in ("bool", "int8") else min(own.itemsize + 1, total.itemsize)


def diagonals(types: Types, k: int) -> list[Diagonal]:
    of_a, of_b, part = count(types.a, types.sum), count(types.b, types.sum), round_up(k, GROUP)
    found = []
    for d in range(min(of_a + of_b - 1, types.sum.itemsize)):
        first, last = max(0, d - of_b + 1), min(d, of_a - 1)
        b_start = of_b - 1 - (d - first)
        found.append(Diagonal(first * part, b_start * part, (last - first + 1) * part))
    return found
