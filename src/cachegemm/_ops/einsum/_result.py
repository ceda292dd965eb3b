"""Works out the type that numpy gives a contraction's result, and those of a step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base import _dtypes
from ..._base._dtypes import DType, Types


def common_type(
    operands: Sequence[DType], out: DType | None, dtype: Any, casting: Any, converts: bool = False
) -> Any:
    """Return the type in which numpy would multiply, if the kernels have it and casts allow.

    Unless the caller `converts` them, the kernels need the types of the operands and out too.
    """
    stored = [*operands] if out is None else [*operands, out]
    try:
        common = np.result_type(*stored) if dtype is None else np.dtype(dtype)
        allowed = all(np.can_cast(x, common, casting) for x in stored)
        allowed &= out is None or np.can_cast(common, out, casting)
    except (TypeError, ValueError):
        return None
    served = allowed and all(
        x.name in _dtypes.KINDS for x in (common, *([] if converts else stored))
    )
    keeps_order = common.isnative or dtype is not None
    return (common if keeps_order else common.newbyteorder("=")) if served else None


def step_types(a: DType, b: DType, result: DType) -> Types:
    """Integers that give a float are converted before they are multiplied, as in numpy."""
    types = _dtypes.resolve(a, b, result)
    return types._replace(sum=types.scale)
