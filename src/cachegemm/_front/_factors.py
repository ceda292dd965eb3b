"""Checks the values of alpha, beta and bias against a product's types."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from .._dtypes import Array, DType, Kind, Types, kind, supported

_SCAN_ELEMENTS = 1 << 16  # a full-size bias is checked in pieces of this size, never copied whole


@lru_cache(maxsize=256, typed=True)
def from_number(value: float, types: Types, argument: str) -> Array:
    """Like `from_array`, for a Python int or float. The result is shared: do not write to it."""
    if isinstance(value, int) and kind(types.scale) == Kind.INTEGER:
        return from_array(np.asarray(value % 2**64), types, argument)
    try:
        return from_array(np.asarray(float(value)), types, argument)
    except OverflowError:
        raise TypeError(f"{argument} is too large for {types.scale}, or any float") from None


def from_array(values: Array, types: Types, argument: str) -> Array:
    """Return alpha or beta as a new C-contiguous array of type `types.scale`."""
    if values.dtype == types.scale:
        return values.copy()
    target = kind(types.scale)
    if kind(supported(values.dtype, argument)) == Kind.COMPLEX and target < Kind.COMPLEX:
        if values.imag.any():
            raise TypeError(
                f"{argument} is complex, but the result is {types.result}; pass a complex dtype"
            )
        values = values.real
    if target == Kind.BOOL and not np.isin(values, (0, 1)).all():
        raise TypeError(f"{argument} must be 0 or 1 for a bool result; pass an integer dtype")
    if target == Kind.INTEGER and kind(values.dtype) == Kind.FLOAT:
        check_whole(values, types.result, argument)
        values = values.astype(np.int64)
    with np.errstate(all="ignore"):
        converted = values.astype(types.scale, order="C")
    if target >= Kind.FLOAT and (np.isinf(converted) & np.isfinite(values)).any():
        raise TypeError(f"{argument} is too large for {types.scale}; pass a wider dtype")
    return converted


def check_whole(values: Array, result: DType, argument: str) -> None:
    """Raise unless every one of these floats is a whole number that int64 holds."""
    pieces = np.nditer(
        values,
        flags=["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[np.float64],
        buffersize=_SCAN_ELEMENTS,
    )
    for piece in map(np.asarray, pieces):
        if not ((np.abs(piece) < 2.0**63).all() and (np.rint(piece) == piece).all()):
            raise TypeError(
                f"{argument} must have whole values (below 2**63) for a result of type {result}; "
                "pass a float dtype to scale or shift by fractions"
            )


def check_bias(bias: Any, types: Types) -> None:
    """Raise unless this host or device array can be added to the result."""
    given, target = kind(supported(bias.dtype, "bias")), kind(types.result)
    if Kind.BOOL in (given, target):
        raise TypeError(
            f"bias has type {bias.dtype} and the result {types.result}, but neither may be bool "
            "where there is a bias; use an integer type"
        )
    if given == Kind.FLOAT and target == Kind.INTEGER and isinstance(bias, np.ndarray):
        check_whole(bias, types.result, "bias")
    elif given > target:
        raise TypeError(
            f"bias has type {bias.dtype}, which a result of type {types.result} cannot hold; "
            "pass a wider dtype"
        )
