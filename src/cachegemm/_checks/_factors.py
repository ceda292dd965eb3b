"""Reads alpha, beta and bias, and checks their values against a product's types."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from .._base._cuda_arrays import CudaArray
from .._base._dtypes import Array, DType, Kind, Types, kind, supported
from .._base._problem import Shape
from ._foreign import as_array, on_host
from ._operands import like_result
from ._pieces import PIECE_ELEMENTS, pieces


def alpha(value: Any, types: Types, m: int, n: int, shape: Shape, kept: tuple[bool, bool]) -> Any:
    """Return alpha as a `Problem` holds it; `shape` is the result's. A long one is not copied."""
    if type(value) in (int, float):
        return _from_number(value, types, "alpha")
    given = as_array(value, "alpha")
    supported(given.dtype, "alpha")
    # These shapes stand for rows and columns even where the result lacks one of those axes.
    if given.shape in ((), (1,), (1, 1), (n,), (1, n), (m, 1)):
        shape, kept = (m, n), (True, True)
    whole = like_result(given, shape, kept, "alpha")
    if isinstance(given, CudaArray):
        return _in_cuda_memory(given._replace(shape=whole.shape, strides=whole.strides), types)
    values = on_host(given, "alpha")
    values = values if kept[1] else values[..., None]
    values = values if kept[0] else values[..., None, :]
    values = values[(*(slice(None if stride else 1) for stride in values.strides), ...)]
    if values.size <= 1:
        return _from_array(
            values.reshape(()) if values.size else np.ones((), values.dtype), types, "alpha"
        )
    if values.size <= PIECE_ELEMENTS:
        return _from_array(values, types, "alpha")
    if values.dtype != types.scale:
        for piece in pieces(values, supported(values.dtype, "alpha")):
            _from_array(piece, types, "alpha")
    return values.real if values.dtype.kind == "c" and types.scale.kind != "c" else values


def beta(value: Any, types: Types) -> Array:
    if type(value) in (int, float):
        return _from_number(value, types, "beta")
    values = on_host(value, "beta")
    if values.ndim:
        raise ValueError(f"beta must be a scalar, but has shape {values.shape}")
    return _from_array(values, types, "beta")


def _in_cuda_memory(values: CudaArray, types: Types) -> CudaArray:
    """Leave alpha where it is: to look at its values, the host would have to wait for them."""
    if kind(supported(values.dtype, "alpha")) > kind(types.result):
        raise TypeError(
            f"alpha is a CUDA array of {values.dtype}, which a result of type {types.result} "
            "cannot hold; convert alpha, or pass a dtype of its kind"
        )
    return values


@lru_cache(maxsize=256, typed=True)
def _from_number(value: float, types: Types, argument: str) -> Array:
    """Like `_from_array`, for a Python int or float. The result is shared: do not write to it."""
    if isinstance(value, int) and kind(types.scale) == Kind.INTEGER:
        return _from_array(np.asarray(value % 2**64), types, argument)
    try:
        return _from_array(np.asarray(float(value)), types, argument)
    except OverflowError:
        raise TypeError(f"{argument} is too large for {types.scale}, or any float") from None


def _from_array(values: Array, types: Types, argument: str) -> Array:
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
        _check_whole(values, types.result, argument)
        values = values.astype(np.int64)
    with np.errstate(all="ignore"):
        converted = values.astype(types.scale, order="C")
    if target >= Kind.FLOAT and (np.isinf(converted) & np.isfinite(values)).any():
        raise TypeError(f"{argument} is too large for {types.scale}; pass a wider dtype")
    return converted


def _check_whole(values: Array, result: DType, argument: str) -> None:
    """Raise unless every one of these floats is a whole number that int64 holds."""
    for piece in pieces(values, np.float64):
        if not ((np.abs(piece) < 2.0**63).all() and (np.rint(piece) == piece).all()):
            raise TypeError(
                f"{argument} must have whole values (below 2**63) for a result of type {result}; "
                "pass a float dtype to scale or shift by fractions"
            )


def bias(value: Any, types: Types) -> Any:
    """Return a host or device array that can be added to the result."""
    array = as_array(value, "bias")
    given, target = kind(supported(array.dtype, "bias")), kind(types.result)
    if Kind.BOOL in (given, target):
        raise TypeError(
            f"bias has type {array.dtype} and the result {types.result}, but neither may be bool "
            "where there is a bias; use an integer type"
        )
    if given == Kind.FLOAT and target == Kind.INTEGER and isinstance(array, np.ndarray):
        _check_whole(array, types.result, "bias")
    elif given > target:
        raise TypeError(
            f"bias has type {array.dtype}, which a result of type {types.result} cannot hold; "
            "convert bias, or pass a dtype of its kind"
        )
    return array
