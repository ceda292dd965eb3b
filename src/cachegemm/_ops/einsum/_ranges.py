"""Tells whether a contraction in steps stays within the range of its type, as one loop would."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..._base import _dtypes
from ..._base._dtypes import Array, DType, Kind
from ..._base._float_errors import quietly
from ..._checks._pieces import pieces


def _magnitudes(operand: Array, smallest_too: bool) -> tuple[float, float]:
    """Return the smallest that is not 0 and the largest, with 1 among them, and not NaN."""
    distinct = operand[(*(slice(None if stride else 1) for stride in operand.strides), ...)]
    smallest, largest = 1.0, 1.0
    for piece in pieces(distinct, np.promote_types(operand.dtype, np.float32)):
        sizes = np.abs(piece)
        largest = float(np.fmax.reduce(sizes, initial=largest))
        if smallest_too:
            plain = np.fmin.reduce(sizes, initial=smallest)  # several times as fast as `where`
            smallest = float(plain or sizes.min(initial=smallest, where=sizes > 0))
    return smallest, largest


def stays_in_range(operands: Sequence[Array], dtype: DType) -> bool:
    """Tell whether no order of steps can overflow, underflow or meet an infinity in `dtype`."""
    if _dtypes.kind(dtype) < Kind.FLOAT:
        return True
    limits, highest, lowest = np.finfo(np.promote_types(dtype, np.float32)), 0.0, 0.0
    # With two operands, the only extra step is a sum, which cannot underflow.
    distinct = {id(x): x for x in operands}
    found = {key: quietly(_magnitudes, x, len(operands) > 2) for key, x in distinct.items()}
    for operand in operands:
        smallest, largest = found[id(operand)]
        if dtype.name == "float16" and largest > float(np.finfo(dtype).max):
            return False
        highest += math.log2(largest * max(operand.size, 1))
        lowest += math.log2(smallest)
    return highest < limits.maxexp - 1 and lowest > limits.minexp
