"""Turns gemm's options into part of a key, for all that is remembered from call to call."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from .._base import _options

# The kinds that cannot change while they are part of a key, as an array or a tensor can.
NUMBERS = frozenset({bool, int, float, complex, *(np.dtype(x).type for x in "?bBhHiIlLqQefdFD")})
_VALUES = NUMBERS | {str, type(None)}
_bits = struct.Struct("4d").pack


def of_options(options: tuple[Any, ...]) -> Any:
    """Return what is equal only for options that mean the same; None if they cannot be in a key.

    They are gemm's arguments but the arrays, in its order. The result may still be unhashable.
    """
    alpha, beta, trans_a, trans_b, _, _, _, _, device, threads = options
    is_usual = type(alpha) is int and type(beta) is int and device is None and threads is None
    if is_usual and type(trans_a) is bool and type(trans_b) is bool:
        return options, _options.default_mode()
    # True and 1.0 equal 1, but are not allowed wherever it is.
    kinds = (type(alpha), type(beta), type(trans_a), type(trans_b), type(threads))
    if not (kinds[0] in NUMBERS and kinds[1] in NUMBERS and _VALUES.issuperset(kinds)):
        return None
    try:  # -0.0 equals 0.0, but gives other signs to the zeros of a result
        factors = _bits(alpha.real, alpha.imag, beta.real, beta.imag)
    except struct.error:  # an integer beyond all floats
        return None
    return options, _options.default_mode(), kinds, type(device), factors
