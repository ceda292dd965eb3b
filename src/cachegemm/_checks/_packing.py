"""Checks pack's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base import _dtypes
from .._base._dtypes import Array, DType, Kind
from .._base._problem import Operand
from . import _foreign, _operands, _vectors
from ._pieces import pieces


def packable(b: Any, trans_b: Any, dtype: Any) -> tuple[Operand, DType]:
    """Return the matrix to pack, and the type to store it as."""
    source = _foreign.as_array(b, "b")
    _vectors.check_packable(source)
    own = _dtypes.supported(source.dtype, "b")
    stored = own if dtype is None else _dtypes.named(dtype)
    _dtypes.check_holds(stored, own, argument="dtype")
    return _operands.matrix(source, trans_b, "b"), stored


def may_overflow(own: DType, stored: DType) -> bool:
    return _dtypes.kind(stored) >= Kind.FLOAT and not np.can_cast(own, stored)


def report_overflow(values: Array, stored: DType) -> None:
    """Warn, or do what else `numpy.errstate` asks, if `values.astype(stored)` would overflow.

    The backends convert in silence and in parts. Converting the two extremes here reports once.
    """
    if values.dtype.kind == "c":
        parts, stored = [values.real, values.imag], np.finfo(stored).dtype
    else:
        parts = [values]
    wide = values.real.dtype.name if values.dtype.name != "bfloat16" else "float32"
    extremes = [0]
    for piece in (piece for part in parts for piece in pieces(part, wide)):
        ends = piece.min(), piece.max()
        if not np.isfinite(ends).all():
            finite = piece[np.isfinite(piece)]
            ends = finite.min(initial=0), finite.max(initial=0)
        extremes += ends
    # Smaller ones cannot overflow, and their underflow is not to be reported.
    np.array([x for x in extremes if not -1 < x < 1], wide).astype(stored)
