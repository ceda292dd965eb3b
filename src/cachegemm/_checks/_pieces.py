"""Reads the values of an array of any size and layout without copying it whole."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base._dtypes import Array

PIECE_ELEMENTS = 1 << 16  # stays in L2, and makes Python's cost for each piece small


def pieces(values: Array, dtype: Any) -> Iterator[Array]:
    """Give all the values as `dtype`, in vectors that each last until the next is asked for."""
    walk = np.nditer(
        values,
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[dtype],
        casting="unsafe",
        buffersize=PIECE_ELEMENTS,
    )
    return map(np.asarray, walk)
